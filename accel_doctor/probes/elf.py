"""Reads what a shared library needs and where it looks, without loading it."""

from __future__ import annotations

import os
import struct
from typing import IO, NamedTuple

_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_NEEDED, _DT_STRTAB, _DT_RPATH, _DT_RUNPATH = 1, 5, 15, 29


class Dynamic(NamedTuple):
    needed: tuple[str, ...] = ()
    search_path: tuple[str, ...] = ()


def read_dynamic(path: str) -> Dynamic:
    """Empty for a file that is absent, damaged, or not 64-bit little-endian ELF."""
    try:
        with open(path, "rb") as file:
            return _read(file) if file.read(6) == b"\x7fELF\x02\x01" else Dynamic()
    except (OSError, ValueError, OverflowError, StopIteration, struct.error):
        return Dynamic()


def _read(file: IO[bytes]) -> Dynamic:
    def at(offset: int, size: int) -> bytes:
        file.seek(offset)
        return file.read(min(size, 65536))

    table, count = struct.unpack("<32xQ16xH", at(0, 58))
    segments = list(struct.iter_unpack("<I4xQQ8xQ16x", at(table, 56 * count)))
    dynamic = next(at(offset, size) for kind, offset, _, size in segments if kind == _PT_DYNAMIC)
    tags = list(struct.iter_unpack("<qQ", dynamic))
    address = next(value for tag, value in tags if tag == _DT_STRTAB)
    strings = next(
        offset + address - start
        for kind, offset, start, size in segments
        if kind == _PT_LOAD and start <= address < start + size
    )

    def texts(*wanted: int) -> list[str]:
        raw = (
            at(strings + value, 4096 if tag == _DT_NEEDED else 65536)
            for tag, value in tags
            if tag in wanted
        )
        return [text.partition(b"\0")[0].decode(errors="replace") for text in raw]

    folders = (folder for text in texts(_DT_RPATH, _DT_RUNPATH) for folder in text.split(":"))
    origin = os.path.dirname(os.path.realpath(file.name))
    search_path = dict.fromkeys(folder.replace("$ORIGIN", origin) for folder in folders)
    return Dynamic(tuple(texts(_DT_NEEDED)), tuple(search_path))
