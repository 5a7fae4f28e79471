"""visibility.hides-all: a visibility variable hides every device."""

from __future__ import annotations

from accel_doctor.api import Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import Visibility
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.vendors import Stack
from accel_doctor_checks.common.device_fixes import RUN_THERE
from accel_doctor_checks.common.masks import MASK, seems_to_name
from accel_doctor_checks.common.scripts import Trace
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.common.vendor_stacks import for_each_stack
from accel_doctor_checks.common.wording import counted
from accel_doctor_checks.visibility._messages import MASK_LINE, predicted
from accel_doctor_checks.visibility._nvidia import mask_evidence, mask_fixes
from accel_doctor_checks.visibility._other_vendors import (
    UNKNOWN_CARDS,
    existing_indices,
    hides_every_card,
    index_lists,
    vendor_mask_evidence,
    vendor_mask_fix,
)

RULE = Rule(
    "visibility.hides-all",
    "A visibility variable hides every device",
    symptom='torch.cuda.is_available() is False, or "No CUDA GPUs are available", while '
    "nvidia-smi works.",
    cause="The mask is empty, starts with an item that selects nothing, or repeats an item.",
    fix="Correct or unset the variable. In a Slurm job, ask for GPUs instead of setting it.",
    ignore_when="You set it to an empty value or -1 in order to run on the CPU.",
    sources="CUDA Programming Guide, environment variables; torch's own parser.",
    explains=OF_AN_UNUSABLE_DEVICE,
    listed_after=("torch.cpu-build", "torch.wrong-vendor"),
)
REPEATED_ITEM = sign("cudaGetDeviceCount … Error 101")


@check(RULE, ("run", "triage"))
def on_this_machine(visibility: Visibility, environment: Environment, host: Host) -> Verdicts:
    mask = visibility.mask
    if mask is None or visibility.visible or not visibility.candidates:
        return
    if not visibility.observed and any(gpu.health != "ok" for gpu in visibility.candidates):
        yield Outcome.undetermined("the mask may name a GPU that does not answer")
        return
    evidence = mask_evidence(visibility, host)
    yield RULE.error(summary(mask), evidence, *mask_fixes(visibility, environment))


@for_each_stack(RULE, ("run", "triage"))
def on_other_vendors(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    """Only an effect that the vendor documents is an error."""
    kind, lists, evidence = stack.vendor.kind, index_lists(stack), vendor_mask_evidence(stack)
    first_item_wrong = [
        name for name, value in lists.items() if not existing_indices(stack, value.split(",")[:1])
    ]
    # On Intel's Max cards an index can also name a tile, so it may exceed the number of cards.
    has_tiles = any("Max" in (device.name or "") for device in stack.devices)
    if hides_every_card(stack):
        name = (first_item_wrong or list(stack.masks))[0]
        fix = vendor_mask_fix(stack, name, environment)
        yield RULE.error(f"{name}={stack.masks[name]!r} hides every {kind}.", evidence, fix)
    elif stack.masks and (not stack.devices or (stack.visible is None and not lists)):
        yield UNKNOWN_CARDS
    elif stack.visible is None and not has_tiles:
        for name in first_item_wrong:
            value = lists[name]
            if value and not existing_indices(stack, seems_to_name(value)):
                fix = vendor_mask_fix(stack, name, environment)
                yield RULE.warning(f"{name}={value!r} names no {kind} that is here.", evidence, fix)


@check(RULE)
def in_a_script(script: Trace) -> Verdicts:
    for note in script.of("mask-hides-all"):
        yield script.finding(
            RULE,
            "warning",
            note,
            f"the script sets CUDA_VISIBLE_DEVICES={note['mask']!r}, which hides every GPU here.",
            f"The driver lists {counted(note['installed'], 'GPU')}, numbered from 0.",
            "name a GPU that exists, without quotes, or remove the line",
        )


@ticket_check(RULE)
def in_a_log(
    ticket: Ticket, environment: Environment, failure: Failure, known: Visibility | None
) -> Verdicts:
    """`known` is there when the log lists the GPUs. Without it, the value alone may be enough."""
    mask, line = environment.get(MASK), failure.no_device or ticket.shows(REPEATED_ITEM)
    if mask is None or not line or mask.startswith(("GPU-", "MIG-")) or (known and known.visible):
        return
    visibility = known or predicted(mask)
    evidence = [line, ticket.shows(MASK_LINE)]
    if not visibility.visible:
        evidence += [f"Item {item.text!r}: {item.note}." for item in visibility.items[:1]]
        yield RULE.reported(summary(mask), evidence, *mask_fixes(visibility, environment))
    elif (first := visibility.visible[0]) and first.number > 0:
        finding = RULE.reported(
            f"{MASK}={mask!r} hides every GPU, unless the machine has more than {first.number}.",
            evidence,
            *mask_fixes(predicted(mask, gpu_count=1), environment),  # Only GPU 0 surely exists.
            RUN_THERE,
        )
        yield from failure.as_side_note(finding)


def summary(mask: str) -> str:
    if mask in ("", "-1"):
        return f"{MASK}={mask!r} hides every GPU. That is the usual way to force the CPU."
    return f"{MASK}={mask!r} hides every GPU."
