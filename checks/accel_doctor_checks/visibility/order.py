"""visibility.order: CUDA numbers the GPUs differently from nvidia-smi."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from accel_doctor.api import Fix, Outcome, Rule, SetEnv, Verdicts, check, pattern, ticket_check
from accel_doctor.facts.devices import Device
from accel_doctor.facts.host import Environment
from accel_doctor.facts.masks import read_mask
from accel_doctor.facts.nvidia import Visibility
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.vendors import SmiReading
from accel_doctor.knowledge.gpu_models import models_in
from accel_doctor_checks.common.masks import MASK
from accel_doctor_checks.visibility._messages import MASK_LINE

RULE = Rule(
    "visibility.order",
    "CUDA numbers the GPUs differently from nvidia-smi",
    symptom="The job runs on another card than the one that you chose.",
    cause="CUDA counts the fastest GPU first, and nvidia-smi counts by PCI bus. With mixed models "
    "the two differ.",
    fix="Set CUDA_DEVICE_ORDER=PCI_BUS_ID, or select by UUID.",
    ignore_when="You chose the indices in CUDA's order on purpose.",
    sources="CUDA Programming Guide, environment variables; Slurm's GRES guide.",
    listed_after=("visibility.truncated",),
)
# Each gives CUDA's number of a device and then its name, which a Python prompt puts on a new line.
DEVICE_NAME = pattern(
    r"(?i)(?:\bDevice:? ?|cuda:|get_device_(?:name|properties)\()(\d)\W{1,6}([^\n|]{3,70})",
    "device",
    "cuda:",
)
NAME_ASKED_AT_A_PROMPT = pattern(r"get_device_(?:name|properties)\(\d\)+$", "get_device_")
SUMMARY = "CUDA counts these mixed GPUs fastest first, unlike nvidia-smi."
FIX = Fix("make CUDA count as nvidia-smi does", [SetEnv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")])


@check(RULE)
def on_this_machine(visibility: Visibility, environment: Environment) -> Verdicts:
    mask, gpus = visibility.mask, visibility.candidates
    if not orders_can_differ(gpus, environment) or not visibility.visible:
        return
    pairs = enumerate(zip(visibility.visible, meant_by(mask, gpus)))
    swapped = [swap(n, actual, meant) for n, (actual, meant) in pairs if actual and actual != meant]
    if not visibility.observed:
        yield Outcome.undetermined("the GPUs are mixed models, and CUDA did not show its order")
    elif swapped:
        # With no mask nobody has chosen a card by number, and the fastest first is a fine default.
        yield RULE.found("info" if mask is None else "warning", SUMMARY, swapped, FIX)


@ticket_check(RULE)
def in_a_log(
    ticket: Ticket, smi: SmiReading, environment: Environment, failure: Failure
) -> Verdicts:
    mask, gpus = environment.get(MASK), smi.devices
    if not orders_can_differ(gpus, environment) or failure.is_elsewhere:
        return
    meant = meant_by(mask, gpus)
    for number, name in device_names(ticket):
        capabilities = models_in(name)
        actual = next((gpu for gpu in gpus if gpu.capability in capabilities), None)
        if actual and number < len(meant) and meant[number].capability not in (*capabilities, ()):
            # A warning even with no mask: whoever pasted both numberings relies on the numbers.
            evidence = [swap(number, actual, meant[number])]
            yield RULE.reported(SUMMARY, evidence, FIX, severity="warning")
            return
    if mask and mask[0].isdigit():
        summary = "The GPUs are mixed models, so the mask may select other cards than it seems to."
        evidence = [ticket.shows(MASK_LINE), *(gpu.label for gpu in gpus[:8])]
        yield from failure.as_side_note(RULE.reported(summary, evidence, FIX))


def orders_can_differ(gpus: Sequence[Device], environment: Environment) -> bool:
    mixed = len({gpu.name for gpu in gpus if gpu.name}) > 1
    by_bus = environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    by_uuid = (environment.get(MASK) or "").startswith(("GPU-", "MIG-"))
    return mixed and not by_bus and not by_uuid


def meant_by(mask: str | None, gpus: Sequence[Device]) -> Sequence[Device]:
    """The GPUs that the mask would select if CUDA counted as nvidia-smi does."""
    return gpus if mask is None else [item.gpu for item in read_mask(mask, gpus) if item.gpu]


def swap(number: int, actual: Device, meant: Device) -> str:
    return f"cuda:{number} is {actual.label}, not {meant.label}."


def device_names(ticket: Ticket) -> Iterator[tuple[int, str]]:
    for match in ticket.matches(DEVICE_NAME):
        yield int(match[1]), match[2]
    for lines in ticket.quotes(NAME_ASKED_AT_A_PROMPT, after=1):
        if answered := re.search(DEVICE_NAME.pattern, lines):
            yield int(answered[1]), answered[2]
