"""dataloader.oversized-images: some images are huge once decoded."""

from __future__ import annotations

from accel_doctor.api import Fix, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.loaders import Image, Images, ResourceLimits
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor_checks.common.wording import counted, decoded_size, size
from accel_doctor_checks.dataloader._images import scan_gaps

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
_RGB_BYTES, _FLOAT_BYTES = 3, 12
_HUGE, _LARGE, _TIMES_THE_MEDIAN = 20_000_000, 8_000_000, 25
HUGE_IMAGE = sign(
    "could be decompression bomb",
    "DecompressionBombError",
    "DecompressionBombWarning",
    "CV_IO_MAX_IMAGE_PIXELS",
)


@check(RULE, ("dataloader",))
def on_this_machine(images: Images, limits: ResourceLimits | None) -> Verdicts:
    yield from scan_gaps(images)
    median = images.pixels_at(0.5)
    least = min(_HUGE, max(_LARGE, _TIMES_THE_MEDIAN * median))
    if not (huge := [image for image in images.largest if image.pixels >= least]):
        return
    count = max(sum(n for pixels, n in images.spread if pixels >= least), len(huge))
    need = huge[0].pixels * (_RGB_BYTES + _FLOAT_BYTES) / 2**20
    free = f" {size(limits.memory.room_mib)} are free." if limits and limits.memory else ""
    yield RULE.warning(
        f"{counted(count, 'image is', 'images are')} oversized: the largest decodes to "
        f"{decoded_size(huge[0].pixels)}, and the median to {decoded_size(median)}.",
        [
            *map(_line, huge),
            f"A worker needs {size(need)} to decode the largest and make it a float32 "
            f"tensor.{free}",
        ],
        Fix(
            "shrink copies of them to about your training size, and rescale their annotations "
            "(boxes, masks, key points) by the same factor"
        ),
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, failure: Failure) -> Verdicts:
    quote = ticket.shows(HUGE_IMAGE)
    if quote and not ("Warning" in quote and failure.is_elsewhere):
        yield RULE.reported(
            "The dataset has an image that is huge once decoded.",
            [quote],
            Fix(
                "list them, with your folder for DIR, and shrink them",
                [["accel-doctor", "dataloader", "--dataset", "DIR"]],
            ),
            severity="warning" if "Warning" in quote else "error",
        )


def _line(image: Image) -> str:
    return f"{image.path}: {image.width} x {image.height}, {decoded_size(image.pixels)} as RGB"
