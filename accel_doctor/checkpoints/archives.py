"""Zip archives inside a file: where each one starts, and whether its checksums hold."""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from accel_doctor.checkpoints.faults import Damaged

_END_MARK, _END_BYTES = b"PK\x05\x06", 22
_END64_MARK, _END64_BYTES = b"PK\x06\x06", 56 + 20  # the record, and its locator
_LONGEST_COMMENT, _CHUNK_BYTES = 0xFFFF, 1 << 20
ZIP_ERRORS = (zipfile.BadZipFile, ValueError, RuntimeError, EOFError, struct.error, zlib.error)


class Directory(NamedTuple):
    """An archive's directory: where it is in the file, and where the archive says that it is."""

    position: int
    stated: int
    size: int

    @property
    def archive_start(self) -> int:
        return self.position - self.stated


def find_directory(file: IO[bytes], end: int, slack: int = _LONGEST_COMMENT) -> Directory | None:
    """That of the archive which ends at `end`, or up to `slack` bytes before it."""
    start = max(end - slack - _END_BYTES - _END64_BYTES, 0)
    file.seek(start)
    tail = file.read(end - start)
    last = len(tail) - _END_BYTES
    at = tail.rfind(_END_MARK, max(last - slack, 0), max(last + len(_END_MARK), 0))
    if at < 0:
        return None
    size, stated = struct.unpack_from("<II", tail, at + 12)
    if at >= _END64_BYTES and tail.startswith(_END64_MARK, at - _END64_BYTES):
        at -= _END64_BYTES
        size, stated = struct.unpack_from("<QQ", tail, at + 40)
    found = Directory(start + at - size, stated, size)
    return found if found.archive_start >= 0 else None


class Window(io.RawIOBase):
    """A part of a file, as a file of its own."""

    def __init__(self, file: IO[bytes], start: int, size: int) -> None:
        self._file, self._start, self._size, self._at = file, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        self._at = max((0, self._at, self._size)[whence] + offset, 0)
        return self._at

    def readinto(self, buffer: Any, /) -> int:
        self._file.seek(self._start + self._at)
        data = self._file.read(max(min(len(buffer), self._size - self._at), 0))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


class Verifier:
    """Reads records against their CRCs, a chunk at a time. `show` gets the bytes read so far."""

    def __init__(self, show: Callable[[int], None]) -> None:
        self._show = show
        self._bytes = 0
        self.records = 0
        self.unchecked: list[str] = []  # why some data could not be checked

    def skip(self, reason: str) -> None:
        if reason not in self.unchecked:
            self.unchecked.append(reason)

    def verify(self, archive: zipfile.ZipFile) -> None:
        records = [record for record in archive.infolist() if record.file_size]
        if not any(record.CRC for record in records):
            self.skip("it was saved with its checksums turned off")
            return
        for record in records:
            try:
                with archive.open(record) as stream:
                    while chunk := stream.read(_CHUNK_BYTES):
                        self._bytes += len(chunk)
                        self._show(self._bytes)
            except ZIP_ERRORS:
                detail = f"its record {record.filename[:80]} does not match its checksum"
                raise Damaged("checksum", detail) from None
            self.records += 1
