"""Masks, device numbers and launch commands, against the GPUs that a ticket shows."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Verdicts, sign, ticket_check
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor_checks.code_rules import MASK_SET_LATE
from accel_doctor_checks.common.masks import MASK

CHANGED_COUNT = sign("device >= 0 && device < num_gpus")
_STARTS_CUDA = (
    r"^[^#]*(?:torch\.cuda\.(?:is_available|current_device|set_device|get_device_name)\(|\.cuda\()"
)
_SETS_MASK = rf"os\.environ\[.{MASK}.\] ?="


@ticket_check(MASK_SET_LATE)
def set_late(ticket: Ticket, failure: Failure) -> Verdicts:
    setting = ticket.search(_SETS_MASK)
    before = ticket.text[: setting.start()].split("\n")[-30:-1] if setting else []
    started = [line for line in before if re.search(_STARTS_CUDA, line) and "File " not in line]
    if (quote := ticket.shows(CHANGED_COUNT)) or (started and not failure.is_elsewhere):
        yield MASK_SET_LATE.reported(
            f"{MASK} is set after CUDA has started, so it has no effect.",
            [quote, *started[:1], ticket.line_with(_SETS_MASK)],
            Fix("set it in the shell, or at the very top of the script"),
            severity="error" if quote else "warning",
        )
