"""What the two image rules say about a scan of the dataset."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Fix, Outcome
from accel_doctor.facts.loaders import Images

SCAN_THE_DATASET = Fix(
    "list such images, with your folder for DIR",
    [["accel-doctor", "dataloader", "--dataset", "DIR"]],
)


def scan_gaps(images: Images) -> Iterator[Outcome]:
    if images.closed_folders:
        yield Outcome.undetermined(f"{images.closed_folders[0]} cannot be read")
    elif not images.complete:
        yield Outcome.undetermined("the scan was ended early")
    elif not images.measured and not images.unreadable:
        yield Outcome.not_applicable("the folder holds no image files")
