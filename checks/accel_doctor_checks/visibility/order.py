"""visibility.order: CUDA numbers the GPUs differently from nvidia-smi."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, SetEnv, Verdicts, check, ticket_check
from accel_doctor.facts.host import Environment
from accel_doctor.facts.masks import read_mask
from accel_doctor.facts.nvidia import Visibility
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.vendors import SmiReading
from accel_doctor.knowledge.gpu_models import models_in
from accel_doctor_checks.common.masks import MASK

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
_SEEN_AS = r"(?i)(?:\bDevice:? ?|cuda:|get_device_(?:name|properties)\()(\d)\W{1,6}([^\n|]{3,70})"


@check(RULE)
def on_this_machine(visibility: Visibility, environment: Environment) -> Verdicts:
    mask, gpus = visibility.mask, visibility.candidates
    mixed = len({gpu.name for gpu in gpus if gpu.name}) > 1
    by_bus = environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    if not mixed or by_bus or (mask or "").startswith(("GPU-", "MIG-")) or not visibility.visible:
        return
    fix = Fix("make CUDA count as nvidia-smi does", [SetEnv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")])
    meant = gpus if mask is None else [item.gpu for item in visibility.items if item.gpu]
    if not visibility.observed:
        yield Outcome.undetermined("the GPUs are mixed models, and CUDA did not show its order")
    elif swapped := [
        f"cuda:{logical} is {actual.label}, not {expected.label}."
        for logical, (actual, expected) in enumerate(zip(visibility.visible, meant))
        if actual and actual != expected
    ]:
        # With no mask nobody has chosen a card by number, and the fastest first is a fine default.
        yield RULE.found(
            "info" if mask is None else "warning",
            "CUDA counts these mixed GPUs fastest first, unlike nvidia-smi.",
            swapped,
            fix,
        )


@ticket_check(RULE)
def in_a_log(
    ticket: Ticket, smi: SmiReading, environment: Environment, failure: Failure
) -> Verdicts:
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
            yield RULE.reported(summary, [evidence], fix, severity="warning")
            return
    if mask and mask[0].isdigit() and len({gpu.name for gpu in smi.devices}) > 1:
        summary = "The GPUs are mixed models, so the mask may select other cards than it seems to."
        labels = [ticket.line_with(MASK), *(gpu.label for gpu in smi.devices[:8])]
        yield from failure.as_side_note(RULE.reported(summary, labels, fix))
