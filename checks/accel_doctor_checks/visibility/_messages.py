"""What a log tells of the mask and of the number of GPUs."""

from __future__ import annotations

import re

from accel_doctor.api import pattern
from accel_doctor.facts.devices import Device
from accel_doctor.facts.masks import read_mask
from accel_doctor.facts.nvidia import Visibility
from accel_doctor.facts.tickets import Ticket
from accel_doctor_checks.common.masks import MASK

MASK_LINE = pattern(MASK, MASK)
DEVICE_COUNT = pattern(r"device_count\(\)|Detected \d+ CUDA", "device_count()", "Detected")
_MORE_GPUS_THAN_ANY_MACHINE_HAS = 64


def stated_count(ticket: Ticket) -> int | None:
    """The number of visible GPUs. At a Python prompt it stands on the line after the call."""
    for lines in ticket.quotes(DEVICE_COUNT, after=1):
        before = r"Detected (?=\d+ CUDA)|device_count\(\)\W{1,6}(?:is )?"
        if count := re.search(rf"(?:{before})(\d{{1,2}})\b", lines):
            return int(count[1])
    return None


def predicted(mask: str, gpu_count: int = _MORE_GPUS_THAN_ANY_MACHINE_HAS) -> Visibility:
    """The effect of a mask on a machine of which the log shows no list of GPUs."""
    gpus = tuple(map(Device, range(gpu_count)))
    items = tuple(read_mask(mask, gpus))
    visible = tuple(item.gpu for item in items if item.gpu)
    return Visibility(mask, items, gpus, visible, observed=False)
