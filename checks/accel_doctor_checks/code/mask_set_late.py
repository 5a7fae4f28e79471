"""code.mask-set-late: the script sets CUDA_VISIBLE_DEVICES after CUDA has started."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor_checks.common.masks import MASK
from accel_doctor_checks.common.scripts import Trace, line_of

RULE = Rule(
    "code.mask-set-late",
    "The script sets CUDA_VISIBLE_DEVICES after CUDA has started",
    symptom="The job runs on GPU 0 whatever the script sets.",
    cause="The driver reads the variable once. torch.cuda.is_available() is enough to start it; "
    "`import torch` and torch.cuda.device_count() are not.",
    fix="Set it at the top of the script, or in the shell.",
    ignore_when="It is meant for a process that the script starts.",
    sources="torch/cuda/__init__.py.",
    explains=("visibility.invalid-ordinal",),
)
CHANGED_COUNT = sign("device >= 0 && device < num_gpus")
_STARTS_CUDA = (
    r"^[^#]*(?:torch\.cuda\.(?:is_available|current_device|set_device|get_device_name)\(|\.cuda\()"
)
_SETS_MASK = rf"os\.environ\[.{MASK}.\] ?="


@check(RULE)
def in_a_script(script: Trace) -> Verdicts:
    yield from script.gaps()
    for note in script.of("mask-late"):
        after = note["after"]
        yield script.finding(
            RULE,
            "warning",
            note,
            "CUDA_VISIBLE_DEVICES is set after CUDA has started, so it has no effect.",
            f"CUDA starts at {line_of(after)}: {after['source']}",
            f"move it above {line_of(after)}, best to the top of the file: {note['source']}",
        )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, failure: Failure) -> Verdicts:
    setting = ticket.search(_SETS_MASK)
    before = ticket.text[: setting.start()].split("\n")[-30:-1] if setting else []
    started = [line for line in before if re.search(_STARTS_CUDA, line) and "File " not in line]
    if (quote := ticket.shows(CHANGED_COUNT)) or (started and not failure.is_elsewhere):
        yield RULE.reported(
            f"{MASK} is set after CUDA has started, so it has no effect.",
            [quote, *started[:1], ticket.line_with(_SETS_MASK)],
            Fix("set it in the shell, or at the very top of the script"),
            severity="error" if quote else "warning",
        )
