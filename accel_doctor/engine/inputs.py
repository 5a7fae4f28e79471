"""Reads a text file as people really save it."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from accel_doctor.engine.model import UsageError

_USUAL_BYTES = 100_000
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "gb18030", "cp1252"]
# Nearly any bytes are valid in these, so they are offered only for bytes that include a zero.
_UNMARKED_UTF_16 = ["utf_16_le", "utf_16_be"]


def encoding_of(data: bytes) -> str:
    """The encoding of a file that starts with these bytes. Decode it with errors="replace"."""
    from charset_normalizer import from_bytes

    match = from_bytes(
        _whole_lines(data),
        cp_isolation=_ENCODINGS + (_UNMARKED_UTF_16 if b"\0" in data else []),
        threshold=1.0,  # Tables, progress bars and colour codes are not a sign of a wrong encoding.
        preemptive_behaviour=False,  # A traceback may quote `encoding="cp1252"`.
    ).best()
    # No encoding fits a log with damaged characters, and one that starts as ASCII may not stay so.
    return "utf_8" if match is None or match.encoding == "ascii" else match.encoding


def _whole_lines(data: bytes) -> bytes:
    """The part to judge by. One character that `head` or `tail` cut would rule out its encoding."""
    end = data.rfind(b"\n")
    if b"\0" in data:  # UTF-16 needs its byte-order mark, and an even number of bytes.
        return data[: end + end % 2] or data
    inner_lines = data[data.find(b"\n") + 1 : end + 1]
    return data if inner_lines.isascii() else inner_lines


def decode(data: bytes) -> str:
    return data.decode(encoding_of(data), "replace").removeprefix("\ufeff")


@contextmanager
def opened(path: str, limit_mib: int) -> Iterator[IO[bytes]]:
    try:
        status = os.stat(path)
        if stat.S_ISFIFO(status.st_mode) and not path.startswith(("/dev/", "/proc/")):
            raise UsageError(f"{path!r} is a pipe, not a file.")
        if status.st_size > limit_mib << 20:
            raise UsageError(f"{path!r} is beyond the limit of {limit_mib} MiB.")
        with open(path, "rb") as file:
            yield file
    except OSError as error:
        raise UsageError(f"cannot read {path!r}: {error.strerror}.") from None


def read_file(path: str, limit_mib: int) -> str:
    with opened(path, limit_mib) as file:
        data = file.read(_USUAL_BYTES)  # asking for the limit at once would allocate it
        data += file.read(limit_mib << 20) if len(data) == _USUAL_BYTES else b""
    if len(data) > limit_mib << 20:
        raise UsageError(f"{path!r} is beyond the limit of {limit_mib} MiB.")
    if "\0" in (text := decode(data)):
        raise UsageError(f"{path!r} is a binary file, not text.")
    return text
