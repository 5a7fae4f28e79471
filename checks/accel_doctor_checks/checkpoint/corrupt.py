"""checkpoint.corrupt: the file is not a whole checkpoint."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, pattern, sign, ticket_check
from accel_doctor.facts.checkpoints import CheckpointFile
from accel_doctor.facts.tickets import Ticket
from accel_doctor_checks.checkpoint._damage import damage_message
from accel_doctor_checks.checkpoint._fixes import INSPECT

RULE = Rule(
    "checkpoint.corrupt",
    "The file is not a whole checkpoint",
    symptom='"failed finding central directory", "Ran out of input", "invalid load key", or a '
    'misleading "Weights only load failed ... Unsupported operand 118".',
    cause="A save, copy or download was cut short or restarted, Git LFS left its pointer, or a web "
    "page was saved in its place. Only --verify reads the tensors' bytes.",
    fix="Fetch it again. Save to a temporary name, from one rank, and rename it afterwards.",
    sources="torch/serialization.py; measured with torch 2.13.",
    listed_after=("checkpoint.weights-only",),
)
# The loader names the file's first byte: the v of "version", or the < of an HTML tag.
LFS_POINTER = sign(
    "invalid load key, 'v'",
    "Unsupported operand 118",
    "without having git-lfs installed",
    "version https://git-lfs.github.com/spec",
)
WEB_PAGE = pattern(
    r"invalid load key, '<'|Unsupported operand 60\b", "invalid load key", "Unsupported operand"
)


@check(RULE, ("checkpoint",))
def in_a_file(file: CheckpointFile) -> Verdicts:
    if file.damage:
        summary = f"{file.path} cannot be loaded: {file.damage}."
        evidence = [f"It has {file.file_bytes:,} bytes."]
        if file.damage_kind in ("checksum", "restarted"):
            summary = f"{file.path} is damaged: {file.damage}."
            evidence.append("If torch loads it at all, it gives wrong values with no warning.")
        elif file.damage_kind == "truncated":
            summary += " It was truncated."
        yield RULE.error(summary, evidence, *_fixes(file.damage_kind))
    elif file.unchecked:
        yield Outcome.undetermined(f"its structure is whole, but {file.unchecked[0]}")


@ticket_check(RULE)
def in_a_log(ticket: Ticket) -> Verdicts:
    if not (quote := damage_message(ticket)):
        return
    if line := ticket.shows(LFS_POINTER):
        summary, kind = "The file is a Git LFS pointer, not the checkpoint.", "lfs-pointer"
    elif line := ticket.shows(WEB_PAGE):
        summary, kind = "The file is a saved web page, not the checkpoint.", "web-page"
    else:
        summary, kind = "The checkpoint is cut short or damaged.", "truncated"
    yield RULE.reported(summary, [quote, line], *_fixes(kind), INSPECT)


def _fixes(damage_kind: str) -> list[Fix]:
    fetch_again = Fix("download or copy it again, and compare its size with the original's")
    use_an_earlier_one = Fix(
        "if your job wrote it, use an earlier one: the job ended or the disk filled mid-save"
    )
    by_kind = {
        "lfs-pointer": [
            Fix("fetch the real file, inside that repository", [["git", "lfs", "pull"]])
        ],
        "web-page": [
            Fix("download it again from its direct link, logged in if the site asks for that")
        ],
        "restarted": [Fix("delete it and download it again, without resuming")],
        "archive": [Fix("unpack it, and use the checkpoint inside")],
        "missing-shard": [Fix("download every shard again, into the same folder")],
        "unknown": [Fix("check that this is the right file"), fetch_again],
    }
    return by_kind.get(damage_kind, [fetch_again, use_an_earlier_one])
