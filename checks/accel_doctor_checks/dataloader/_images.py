"""What a scan of a dataset's images left out."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Outcome
from accel_doctor.facts.loaders import Images


def scan_gaps(images: Images) -> Iterator[Outcome]:
    if images.closed_folders:
        yield Outcome.undetermined(f"{images.closed_folders[0]} cannot be read")
    elif not images.complete:
        yield Outcome.undetermined("the scan was ended early")
    elif not images.measured and not images.unreadable:
        yield Outcome.not_applicable("the folder holds no image files")
