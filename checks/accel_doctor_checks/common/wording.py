"""Sizes and ages as a person reads them."""

from __future__ import annotations


def size(mib: float) -> str:
    return f"{round(mib / 1024, 1):g} GiB" if mib >= 1024 else f"{mib:.0f} MiB"


def duration(seconds: float) -> str:
    for unit, length in ("days", 86400), ("hours", 3600), ("min", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} s"


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"


def file_size(count: int) -> str:
    if count >= 2**20:
        return size(count / 2**20)
    return f"{count / 1024:.0f} KiB" if count >= 10_000 else counted(count, "byte")


def decoded_size(pixels: int) -> str:
    """What an image takes as RGB, at 3 bytes a pixel."""
    mib = pixels * 3 / 2**20
    return size(mib) if mib >= 10 else f"{mib:.2g} MiB"
