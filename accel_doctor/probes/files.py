"""Reading that does not raise: on a broken machine any file may be absent or unreadable."""

from __future__ import annotations

import os

_FIRST_BYTES = 32_000


def read_bytes(path: str, limit: int = 1_000_000) -> bytes:
    """In pieces, since one read would allocate the whole limit, however small the file."""
    data = b""
    try:
        with open(path, "rb", buffering=0) as file:
            while piece := file.read(min(max(len(data), _FIRST_BYTES), limit - len(data))):
                data += piece
    except OSError:
        return b""
    return data


def read_text(path: str, limit: int = 64_000) -> str:
    return read_bytes(path, limit).decode(errors="replace").strip()


def lines_with(path: str, *words: str) -> list[str]:
    return [line for line in read_text(path).splitlines() if any(word in line for word in words)]


def names_in(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def link_target(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def paths_under(*prefixes: str) -> list[str]:
    """The paths that start with one of the prefixes. Subfolders are not searched."""
    folders = dict.fromkeys(prefix.rpartition("/")[0] for prefix in prefixes)
    paths = (f"{folder}/{name}" for folder in folders for name in names_in(folder))
    return [path for path in paths if path.startswith(prefixes)]
