"""dataloader.oversized-images: some images are huge once decoded."""

from __future__ import annotations

from accel_doctor.api import Fix, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.loaders import Image, Images, ResourceLimits
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor_checks.common.wording import counted, decoded_size, size
from accel_doctor_checks.dataloader._image_scans import SCAN_THE_DATASET, scan_gaps

RULE = Rule(
    "dataloader.oversized-images",
    "Some images are huge once decoded",
    symptom="Workers are killed at random points, or the GPU waits for data.",
    cause="A small file can decode to gigabytes, before any transform shrinks it. Raised from 20 "
    "megapixels, and from 8 when that is 25 times the median.",
    fix="Shrink them once, on disk, and rescale their annotations by the same factor.",
    ignore_when="Your dataset reads them in tiles.",
    explains=("dataloader.reader-failed",),
    listed_after=("dataloader.shm-too-small",),
)
MESSAGES = sign(
    "DecompressionBombError: Image size", "DecompressionBombError", "CV_IO_MAX_IMAGE_PIXELS"
)
WARNING = sign("DecompressionBombWarning")
ERROR_OR_WARNING = sign("could be decompression bomb")
_HUGE_PIXELS, _LARGE_PIXELS, _TIMES_THE_MEDIAN = 20_000_000, 8_000_000, 25
_WORKING_BYTES_PER_PIXEL = 3 + 12  # as RGB, and as a float32 tensor
_SHRINK = Fix(
    "shrink copies of them to about your training size, and rescale their annotations "
    "(boxes, masks, key points) by the same factor"
)


@check(RULE, ("dataloader",))
def in_a_dataset(images: Images, limits: ResourceLimits | None) -> Verdicts:
    yield from scan_gaps(images)
    median = images.pixels_at(0.5)
    least = min(_HUGE_PIXELS, max(_LARGE_PIXELS, _TIMES_THE_MEDIAN * median))
    if not (huge := [image for image in images.largest if image.pixels >= least]):
        return
    count = max(sum(n for pixels, n in images.spread if pixels >= least), len(huge))
    need = huge[0].pixels * _WORKING_BYTES_PER_PIXEL / 2**20
    free = f" {size(limits.memory.room_mib)} are free." if limits and limits.memory else ""
    yield RULE.warning(
        f"{counted(count, 'image is', 'images are')} oversized: the largest decodes to "
        f"{decoded_size(huge[0].pixels)}, and the median to {decoded_size(median)}.",
        [
            *map(_line, huge),
            f"A worker needs {size(need)} to decode the largest and make it a float32 "
            f"tensor.{free}",
        ],
        _SHRINK,
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, failure: Failure) -> Verdicts:
    summary = "The dataset has an image that is huge once decoded."
    error, warning = ticket.shows(MESSAGES), ticket.shows(WARNING)
    if not error and not warning:
        error = ticket.shows(ERROR_OR_WARNING)
    if error:
        yield RULE.reported(summary, [error], SCAN_THE_DATASET, _SHRINK)
    elif warning and not failure.is_elsewhere:
        yield RULE.reported(summary, [warning], SCAN_THE_DATASET, _SHRINK, severity="warning")


def _line(image: Image) -> str:
    return f"{image.path}: {image.width} x {image.height}, {decoded_size(image.pixels)} as RGB"
