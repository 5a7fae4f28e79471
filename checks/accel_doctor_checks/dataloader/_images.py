"""What images take once decoded, and what a scan left out."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Outcome
from accel_doctor.facts.loaders import Images
from accel_doctor_checks.common.wording import size

RGB_BYTES, FLOAT_BYTES = 3, 12


def decoded(pixels: int) -> str:
    mib = pixels * RGB_BYTES / 2**20
    return size(mib) if mib >= 10 else f"{mib:.2g} MiB"


def gaps(images: Images) -> Iterator[Outcome]:
    if images.closed_folders:
        yield Outcome.undetermined(f"{images.closed_folders[0]} cannot be read")
    elif not images.complete:
        yield Outcome.undetermined("the scan was ended early")
    elif not images.measured and not images.unreadable:
        yield Outcome.not_applicable("the folder holds no image files")
