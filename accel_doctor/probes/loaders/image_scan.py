"""Measures every image under a folder from its header, in a constant amount of memory."""

from __future__ import annotations

import heapq
import os
from collections import Counter
from collections.abc import Iterator

import imagesize

from accel_doctor.api import Json
from accel_doctor.engine.context import Progress

_EXTENSIONS = tuple(b".jpg .jpeg .png .bmp .gif .tif .tiff .webp .ppm .pgm .jp2".split())
_KEPT, _SHOW_EVERY = 10, 200
_PRECISION_BITS = 6
# Pillow decodes an image at its stored size. imagesize 2 would also read the EXIF orientation,
# which takes a quarter of its time. Python 3.9 gets imagesize 1, which has no such option.
_AS_STORED = {} if imagesize.__version__.startswith("1.") else {"exif_rotation": False}


class ImageScan:
    def __init__(self, folder: str, progress: Progress) -> None:
        self._folder, self._progress = folder, progress
        self._spread: Counter[int] = Counter()
        self._largest: list[tuple[int, bytes, int, int]] = []
        self._unreadable, self._examples = 0, list[list[str]]()
        self._closed: list[str] = []

    def run(self) -> Json:
        self._progress.can_stop = True
        for count, entry in enumerate(self._files()):
            if count % _SHOW_EVERY == 0:
                self._progress.lines["images"] = [f"{count:,} images measured. Ctrl-C ends early."]
            if self._progress.stop:
                break
            self._measure(entry)
        return {
            "folder": self._folder,
            "measured": sum(self._spread.values()),
            "spread": sorted(self._spread.items()),
            "largest": [[os.fsdecode(p), w, h] for _, p, w, h in sorted(self._largest)[::-1]],
            "unreadable": self._unreadable,
            "examples": sorted(self._examples),
            "closed_folders": self._closed[:_KEPT],
            "complete": not self._progress.stop,
        }

    def _files(self) -> Iterator[os.DirEntry[bytes]]:
        """Links to folders are followed, as loaders do, and each folder is entered once."""
        waiting, entered = [os.fsencode(self._folder)], set()
        while waiting:
            folder = waiting.pop()
            try:
                status = os.stat(folder)
                if (status.st_dev, status.st_ino) in entered:
                    continue
                entered.add((status.st_dev, status.st_ino))
                with os.scandir(folder) as entries:
                    for entry in entries:
                        if _is_folder(entry):
                            waiting.append(entry.path)
                        elif entry.name.lower().endswith(_EXTENSIONS):
                            yield entry
            except OSError:
                self._closed.append(os.fsdecode(folder))

    def _measure(self, entry: os.DirEntry[bytes]) -> None:
        try:
            # Opening a pipe would block. A bytes path is never taken for a URL.
            size = imagesize.get(entry.path, **_AS_STORED) if entry.is_file() else (-1, -1)
            width, height = map(int, size)
        except Exception:  # the library raises whatever a damaged header leads to
            width = height = -1
        pixels = width * abs(height)  # a top-down bitmap has a negative height
        if width <= 0 or (width, height) == (-1, -1) or not pixels:
            self._unreadable += 1
            if len(self._examples) < _KEPT:
                self._examples.append([os.fsdecode(entry.path), _why_unreadable(entry)])
            return
        coarse = max(pixels.bit_length() - _PRECISION_BITS, 0)
        self._spread[pixels >> coarse << coarse] += 1
        keep = heapq.heappush if len(self._largest) < _KEPT else heapq.heappushpop
        keep(self._largest, (pixels, entry.path, width, abs(height)))


def _is_folder(entry: os.DirEntry[bytes]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _why_unreadable(entry: os.DirEntry[bytes]) -> str:
    try:
        if not entry.is_file():
            return "not a file, or a broken link"
        with open(entry.path, "rb") as file:
            return "no image header" if file.read(1) else "empty"
    except OSError as error:
        return str(error.strerror).lower()
