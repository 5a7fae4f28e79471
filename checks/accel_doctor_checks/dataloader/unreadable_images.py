"""dataloader.unreadable-images: some images are empty or have no image header."""

from __future__ import annotations

from accel_doctor.api import Fix, Rule, Verdicts, check
from accel_doctor.facts.loaders import Images
from accel_doctor_checks.common.wording import counted
from accel_doctor_checks.dataloader._images import scan_gaps

RULE = Rule(
    "dataloader.unreadable-images",
    "Some images are empty or have no image header",
    symptom='"cannot identify image file", or None from cv2.imread, in the middle of an epoch.',
    cause="A download or copy was cut short, a link is broken, or macOS added its ._ files.",
    fix="Fetch them again, or remove them with their annotations.",
    ignore_when="Your dataset never opens them.",
)


@check(RULE, ("dataloader",))
def on_this_machine(images: Images) -> Verdicts:
    yield from scan_gaps(images)
    if images.unreadable:
        yield RULE.warning(
            f"{counted(images.unreadable, 'image file')} cannot be read.",
            [f"{path}: {why}" for path, why in images.examples],
            Fix("fetch them again, or remove them with their annotations"),
        )
