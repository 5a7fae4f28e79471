"""Writes a copy with CPU tags and plain keys. Only those strings change; the rest is copied."""

from __future__ import annotations

import json
import struct
import zipfile
import zlib
from collections.abc import Callable
from typing import IO

from accel_doctor.checkpoints import contents
from accel_doctor.checkpoints.copying import Copier, new_file
from accel_doctor.checkpoints.faults import beyond
from accel_doctor.checkpoints.pickles import Text
from accel_doctor.checkpoints.reader import MAX_TABLE_BYTES, Reading, open_checkpoint
from accel_doctor.checkpoints.summary import renamings
from accel_doctor.engine.model import UsageError
from accel_doctor.knowledge.checkpoints import rewrite_code

_FRAME_BYTES, _HAS_DESCRIPTOR = 9, 8


def write_copy(reading: Reading, path: str, keep_keys: bool, show: Callable[[float], None]) -> None:
    if reading.format not in _WRITERS:
        raise UsageError(
            f"a file in the format {reading.format!r} cannot be rewritten. Use this code:",
            [f"    {line}" for line in rewrite_code(reading.format, reading.path, path)],
        )
    if reading.doubled:
        raise UsageError(f"{reading.path!r} holds its archive twice. Download it again first.")
    plans = [] if keep_keys else list(renamings(reading))
    for found, plan in plans:
        if plan.collisions:
            raise UsageError(
                f"without their prefix, two keys of checkpoint{found.where} would collide as "
                f"{plan.collisions[0][:200]!r}. Nothing was written; --keep-keys changes only tags."
            )
    names = {old: new for _, plan in plans for old, new in plan.names.items()}
    changes = {
        key: plan.names[key.value]
        for found, plan in plans
        for key in (*found.keys, *found.metadata)
        if key.value in plan.names
    }
    tags = [s.tag for s in contents.storages(reading.machine)] + contents.moved_tags(
        reading.machine
    )
    changes.update({tag: "cpu" for tag in tags if tag.value not in ("cpu", "meta")})
    with open_checkpoint(reading.path) as source, new_file(path, reading.size) as target:
        if reading.format == "safetensors":
            head = _header(reading, names)
        else:
            head = _pickle(reading, source, changes)
        _WRITERS[reading.format](reading, head, Copier(source, target, reading.size, show))


def _pickle(reading: Reading, source: IO[bytes], changes: dict[Text, str]) -> bytes:
    start, end = reading.span
    if reading.inflated is None:
        if end - start > MAX_TABLE_BYTES:
            raise beyond(f"{MAX_TABLE_BYTES:,} bytes for a pickle that is rewritten")
        source.seek(start)
        old = source.read(end - start)
    else:
        old, start = reading.inflated, 0
    # The memo now holds the changed string, so each of its other uses is written out.
    wanted = {use: use.value for use in reading.machine.reuses if use.first in changes}
    wanted.update(changes)
    edits = [
        (use.start, use.end, _literal(value))
        for use, value in wanted.items()
        if not use.first or wanted.get(use.first, use.value) != value
    ]
    frames = reading.machine.frames if edits else ()  # a frame states its length, and is optional
    edits += [(at, at + _FRAME_BYTES, b"") for at in frames if 0 <= at - start < len(old)]
    pieces, done = [], 0
    for first, after, replacement in sorted(edits):
        pieces += [old[done : first - start], replacement]
        done = after - start
    return b"".join([*pieces, old[done:]])


def _literal(value: str) -> bytes:
    data = value.encode(errors="surrogateescape")
    return b"X" + struct.pack("<I", len(data)) + data


def _header(reading: Reading, names: dict[str, str]) -> bytes:
    header = {names.get(key, key): entry for key, entry in reading.header.items()}
    if isinstance(notes := header.get("__metadata__"), dict):
        # save_model drops a tied weight, and notes there which tensor stands for it.
        tied = {key: kept for key, kept in notes.items() if isinstance(kept, str) and kept in names}
        for key, kept in tied.items():
            prefix = kept.removesuffix(names[kept])
            del notes[key]
            notes[key.removeprefix(prefix)] = names[kept]
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    room = reading.span[1] - 8  # at the old length, the data stays aligned as it was
    text = text.ljust(room)
    return struct.pack("<Q", len(text)) + text


def _spliced(reading: Reading, head: bytes, copier: Copier) -> None:
    copier.copy(0, reading.span[0])
    copier.target.write(head)
    copier.copy(reading.span[1], reading.size)


def _zip(reading: Reading, head: bytes, copier: Copier) -> None:
    """No record of tensor data moves, so its alignment and torch's computed offsets still hold."""
    target, (start, end) = copier.target, reading.span
    copier.copy(0, reading.size)
    if reading.inflated is not None or len(head) > end - start:
        with zipfile.ZipFile(target, "a") as archive:
            old = archive.NameToInfo.pop(reading.pickle_name)
            archive.writestr(zipfile.ZipInfo(reading.pickle_name), head)
            archive.filelist[archive.filelist.index(old)] = archive.filelist.pop()
        return
    with zipfile.ZipFile(copier.source) as archive:
        record, directory_start = archive.getinfo(reading.pickle_name), archive.start_dir
    head = head.ljust(end - start, b"\0")  # nothing reads past STOP
    copier.source.seek(directory_start)
    entry = copier.source.read(reading.size - directory_start).find(record.orig_filename.encode())
    copier.source.seek(end)
    descriptor = end + 4 * (copier.source.read(4) == b"PK\x07\x08")
    local = descriptor if record.flag_bits & _HAS_DESCRIPTOR else record.header_offset + 14
    checksum = struct.pack("<I", zlib.crc32(head))
    places = [(start, head), (local, checksum)]
    for at, data in places + ([(directory_start + entry - 30, checksum)] if entry >= 46 else []):
        target.seek(at)
        target.write(data)


_WRITERS = {"torch-zip": _zip, "torch-legacy": _spliced, "safetensors": _spliced}
