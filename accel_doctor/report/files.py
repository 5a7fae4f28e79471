"""Writes an output file whole, or not at all."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from accel_doctor.engine.inputs import decode
from accel_doctor.engine.model import UsageError

_HEAD_BYTES = 400
# As we write it, or with its keys sorted.
_REPORT = (
    r"## accel-doctor: |# HELP accel_doctor_|"
    r'\s*\{\s*"(?:schema_version": ?\d+,\s*"tool_version"|captures": ?\{)'
)


def checked_path(pattern: str, host: str) -> str:
    """Expand `{host}`, and refuse a hopeless path before any time goes into a diagnosis."""
    path = os.path.expanduser(pattern.replace("{host}", host))
    folder = os.path.dirname(path) or "."
    if "{host}" in pattern:  # on a cluster there is no first node to make the folder
        with suppress(OSError):
            os.makedirs(folder, exist_ok=True)
    if not path or os.path.isdir(path):
        raise UsageError(f"cannot write {path!r}: name a file, not a folder.")
    if not os.path.isdir(folder):
        raise UsageError(f"cannot write {path!r}: there is no folder {folder!r}.")
    if not os.path.isabs(path):
        try:
            os.getcwd()
        except OSError:
            raise UsageError(f"cannot write {path!r}: the current folder was deleted.") from None
    return path


def holds_something_else(path: str) -> bool:
    """Whether writing there would lose anything but an earlier report."""
    if path.startswith("/dev/std") or not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return True
    return bool(head) and not re.match(_REPORT, decode(head))


def write_atomically(path: str, text: str) -> None:
    data = text.encode(errors="backslashreplace")
    try:
        if path.startswith("/dev/std") or (os.path.exists(path) and not os.path.isfile(path)):
            with open(path, "ab") as stream:  # a device or a pipe must never be replaced
                stream.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except OSError as error:
        raise UsageError(f"cannot write {path!r}: {error.strerror}.") from None


def _replace(path: str, data: bytes) -> None:
    temporary = os.path.join(os.path.dirname(path), f".accel-doctor-{os.urandom(6).hex()}")
    try:
        with open(temporary, "xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            os.chmod(temporary, os.stat(path).st_mode & 0o777)
        os.replace(temporary, path)
    finally:
        with suppress(OSError):
            os.unlink(temporary)
