"""checkpoint.corrupt: the file is not a whole checkpoint."""

from __future__ import annotations

import re

from accel_doctor.api import Outcome, Rule, Verdicts, check, ticket_check
from accel_doctor.facts.checkpoints import CheckpointFile
from accel_doctor.facts.tickets import Ticket
from accel_doctor_checks.checkpoint._files import INSPECT, damage
from accel_doctor_checks.checkpoint._fixes import remedies

RULE = Rule(
    "checkpoint.corrupt",
    "The file is not a whole checkpoint",
    symptom='"failed finding central directory", "Ran out of input", "invalid load key", or a '
    'misleading "Weights only load failed".',
    cause="A save, copy or download was cut short or restarted, Git LFS left its pointer, or a web "
    "page was saved in its place. Only --verify reads the tensors' bytes.",
    fix="Fetch it again. Save to a temporary name, from one rank, and rename it afterwards.",
    sources="torch/serialization.py; measured with torch 2.13.",
    listed_after=("checkpoint.weights-only",),
)


@check(RULE, ("checkpoint",))
def on_this_machine(file: CheckpointFile) -> Verdicts:
    if file.damage:
        cut = " It was truncated." if file.damage_kind == "truncated" else ""
        silent = file.damage_kind in ("checksum", "restarted")
        yield RULE.error(
            f"{file.path} {'is damaged' if silent else 'cannot be loaded'}: {file.damage}.{cut}",
            [
                f"It has {file.file_bytes:,} bytes.",
                "If torch loads it at all, it gives wrong values without a word." if silent else "",
            ],
            *remedies(file.damage_kind),
        )
    elif file.unchecked:
        yield Outcome.undetermined(f"its structure is whole, but {file.unchecked[0]}")


@ticket_check(RULE)
def in_a_log(ticket: Ticket) -> Verdicts:
    if quote := damage(ticket):
        summary, kind = "The checkpoint is cut short or damaged.", ""
        if re.search(r"key, 'v'|operand 118|git-lfs", quote):
            summary, kind = "The file is a Git LFS pointer, not the checkpoint.", "lfs-pointer"
        elif re.search(r"key, '<'|operand 60", quote):
            summary, kind = "The file is a saved web page, not the checkpoint.", "web-page"
        yield RULE.reported(summary, [quote], *remedies(kind), INSPECT)
