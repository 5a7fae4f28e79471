"""visibility.invalid-ordinal: the code names a device beyond those that are visible."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.host import Environment
from accel_doctor.facts.masks import read_mask
from accel_doctor.facts.tickets import Listing, Ticket
from accel_doctor.facts.vendors import SmiReading
from accel_doctor_checks.common.masks import MASK
from accel_doctor_checks.common.scripts import Trace, line_of
from accel_doctor_checks.common.wording import counted
from accel_doctor_checks.visibility._messages import ANY_MACHINE, COUNT

RULE = Rule(
    "visibility.invalid-ordinal",
    "The code names a device beyond those that are visible",
    symptom='"CUDA error: invalid device ordinal", or "Invalid device id".',
    cause="Visible devices are numbered again from 0: under CUDA_VISIBLE_DEVICES=2,3 they are "
    "cuda:0 "
    "and cuda:1. Or a launcher starts more ranks than there are devices.",
    fix="Use the numbers after masking, and no more ranks than visible devices.",
    ignore_when="The script will run on another machine, or under another mask.",
    sources="CUDA Programming Guide, environment variables.",
    listed_after=("visibility", "cuda", "cudnn", "torch"),
)
BAD_NUMBER = sign(
    "invalid device ordinal",
    "Invalid device id",
    "cudaErrorInvalidDevice",
    "Duplicate GPU detected",
    "Device id must be less than GPU count",
    "Invalid CUDAPlace … must inside",
    "You requested gpu … But your machine only has",
    "is not available, available GPUs",
)
_RANKS = (
    r"(?:nproc[_-]per[_-]node|num[_-](?:gpus|processes)|tensor[_-]parallel[_-]size)[ =](\d{1,3})"
)


@check(RULE)
def in_a_script(script: Trace) -> Verdicts:
    yield from script.gaps()
    if script.devices is None:
        yield Outcome.undetermined("the number of cuda devices is unknown")
    for note in script.of("ordinal"):
        count, setter = note["count"], note["set_at"]
        named = ", ".join(f"cuda:{number}" for number in note["numbers"] if number >= count)
        seen = {0: "no GPU is visible", 1: "only cuda:0 is visible"}
        mask = f"CUDA_VISIBLE_DEVICES={note['mask']!r}" + (
            f", set at {line_of(setter)}," if setter else ""
        )
        yield script.finding(
            RULE,
            "error",
            note,
            f"it uses {named}, but "
            f"{seen.get(count, f'only cuda:0 to cuda:{count - 1} are visible')}.",
            f"{mask} numbers the GPUs again from 0." if note["mask"] is not None else "",
            "run it only under `if torch.cuda.is_available():`",
        )


@ticket_check(RULE)
def in_a_log(
    ticket: Ticket, environment: Environment, smi: SmiReading | None, listing: Listing | None
) -> Verdicts:
    quote = ticket.shows(BAD_NUMBER)
    if not quote or "only has: []" in quote:
        return
    mask, ranks = environment.get(MASK), ticket.search(_RANKS)
    stated = ticket.search(COUNT)
    gpus = smi.devices if smi and listing and listing.whole else ()
    count = int(stated[1]) if stated else len(gpus)
    if mask and not stated:
        count = sum(bool(item.gpu) for item in read_mask(mask, gpus or ANY_MACHINE))
    summary = "The code names a device beyond those that are visible."
    fix = Fix("use the numbers from cuda:0 up to one below torch.cuda.device_count()")
    if ranks and 0 < count < int(ranks[1]):
        summary = f"{ranks[1]} ranks are started on {counted(count, 'visible GPU')}."
        fix = Fix(f"start at most {count}: change {ranks.group()}")
    renumbered = f"{MASK}={mask!r} numbers the GPUs again from 0." if mask else ""
    yield RULE.reported(summary, [quote, renumbered, ticket.line_with(_RANKS)], fix)
