"""Masks, device numbers and launch commands, against the GPUs that a ticket shows."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, SetEnv, Verdicts, sign, ticket_check
from accel_doctor.facts.devices import Device
from accel_doctor.facts.host import Environment
from accel_doctor.facts.masks import read_mask
from accel_doctor.facts.nvidia import Visibility
from accel_doctor.facts.tickets import Failure, Listing, Ticket
from accel_doctor.facts.vendors import SmiReading
from accel_doctor.knowledge.gpu_models import models_in
from accel_doctor_checks.code_rules import INVALID_ORDINAL, MASK_SET_LATE
from accel_doctor_checks.common.device_fixes import RUN_THERE
from accel_doctor_checks.common.masks import MASK, seems_to_name
from accel_doctor_checks.common.wording import counted
from accel_doctor_checks.device_rules import HIDES_ALL, ORDER, TRUNCATED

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
CHANGED_COUNT = sign("device >= 0 && device < num_gpus")
_ANY_MACHINE = tuple(map(Device, range(64)))
_RANKS = (
    r"(?:nproc[_-]per[_-]node|num[_-](?:gpus|processes)|tensor[_-]parallel[_-]size)[ =](\d{1,3})"
)
_STARTS_CUDA = (
    r"^[^#]*(?:torch\.cuda\.(?:is_available|current_device|set_device|get_device_name)\(|\.cuda\()"
)
_COUNT = r"(?:Detected (?=\d+ CUDA)|device_count\(\)\W{1,6}(?:is )?)(\d{1,2})\b"
_SETS_MASK = rf"os\.environ\[.{MASK}.\] ?="
_SEEN_AS = r"(?i)(?:\bDevice:? ?|cuda:|get_device_(?:name|properties)\()(\d)\W{1,6}([^\n|]{3,70})"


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


@ticket_check(HIDES_ALL)
def hides_all(
    ticket: Ticket, environment: Environment, failure: Failure, known: Visibility | None
) -> Verdicts:
    """With the GPUs listed, the live check speaks. Without, the value itself may tell."""
    mask, quote = environment.get(MASK), failure.no_device
    quote = quote or ticket.line_with(r"cudaGetDeviceCount.*Error 101")
    if mask is None or not quote or mask.startswith(("GPU-", "MIG-")) or (known and known.visible):
        return
    items = read_mask(mask, _ANY_MACHINE)
    unset = Fix("show every GPU", [SetEnv(MASK, None)])
    evidence = [quote, ticket.line_with(MASK)]
    if known or not items or not items[0].gpu:
        notes = [f"Item {item.text!r}: {item.note}." for item in items[:1] if item.note]
        yield HIDES_ALL.reported(f"{MASK}={mask!r} hides every GPU.", evidence + notes, unset)
    elif first := items[0].gpu.number:
        summary = f"{MASK}={mask!r} hides every GPU, unless the machine has more than {first}."
        yield from failure.as_side_note(HIDES_ALL.reported(summary, evidence, unset, RUN_THERE))


@ticket_check(TRUNCATED)
def truncated(ticket: Ticket, environment: Environment, failure: Failure) -> Verdicts:
    mask = environment.get(MASK) or ""
    kept, named = [item for item in read_mask(mask, _ANY_MACHINE) if item.gpu], seems_to_name(mask)
    counted_there = ticket.search(_COUNT)
    given = int(counted_there[1]) if counted_there else len(kept)
    if 0 < given < len(named) and all(map(str.isdigit, named)) and not failure.is_elsewhere:
        fix = Fix("write the indices with plain commas", [SetEnv(MASK, ",".join(named))])
        if len(kept) == len(named):
            fix = Fix(f"name only GPUs that exist: the list ends at {named[given]}")
        yield TRUNCATED.reported(
            f"{MASK}={mask!r} seems to name {len(named)} GPUs, but gives {given}.",
            [ticket.line_with(MASK)],
            fix,
            severity="warning",
        )


@ticket_check(ORDER)
def order(ticket: Ticket, smi: SmiReading, environment: Environment, failure: Failure) -> Verdicts:
    mask = environment.get(MASK)
    meant = smi.devices if mask is None else [i.gpu for i in read_mask(mask, smi.devices) if i.gpu]
    if environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or failure.is_elsewhere:
        return
    fix = Fix("make CUDA count as nvidia-smi does", [SetEnv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")])
    for match in ticket.matches(_SEEN_AS):
        logical, seen = int(match[1]), models_in(match[2])
        actual = [gpu for gpu in smi.devices if gpu.capability in seen]
        if actual and logical < len(meant) and meant[logical].capability not in (*seen, ()):
            summary = "CUDA counts these mixed GPUs fastest first, unlike nvidia-smi."
            evidence = f"cuda:{logical} is {actual[0].label}, not {meant[logical].label}."
            yield ORDER.reported(summary, [evidence], fix, severity="warning")
            return
    if mask and mask[0].isdigit() and len({gpu.name for gpu in smi.devices}) > 1:
        summary = "The GPUs are mixed models, so the mask may select other cards than it seems to."
        labels = [ticket.line_with(MASK), *(gpu.label for gpu in smi.devices[:8])]
        yield from failure.as_side_note(ORDER.reported(summary, labels, fix))


@ticket_check(INVALID_ORDINAL)
def bad_number(
    ticket: Ticket, environment: Environment, smi: SmiReading | None, listing: Listing | None
) -> Verdicts:
    quote = ticket.shows(BAD_NUMBER)
    if not quote or "only has: []" in quote:
        return
    mask, ranks = environment.get(MASK), ticket.search(_RANKS)
    stated = ticket.search(_COUNT)
    gpus = smi.devices if smi and listing and listing.whole else ()
    count = int(stated[1]) if stated else len(gpus)
    if mask and not stated:
        count = sum(bool(item.gpu) for item in read_mask(mask, gpus or _ANY_MACHINE))
    summary = "The code names a device beyond those that are visible."
    fix = Fix("use the numbers from cuda:0 up to one below torch.cuda.device_count()")
    if ranks and 0 < count < int(ranks[1]):
        summary = f"{ranks[1]} ranks are started on {counted(count, 'visible GPU')}."
        fix = Fix(f"start at most {count}: change {ranks.group()}")
    renumbered = f"{MASK}={mask!r} numbers the GPUs again from 0." if mask else ""
    yield INVALID_ORDINAL.reported(summary, [quote, renumbered, ticket.line_with(_RANKS)], fix)
