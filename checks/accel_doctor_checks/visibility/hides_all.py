"""visibility.hides-all: a visibility variable hides every device."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, SetEnv, Verdicts, check, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.masks import read_mask
from accel_doctor.facts.nvidia import Visibility
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.vendors import Stack
from accel_doctor_checks.common.device_fixes import RUN_THERE
from accel_doctor_checks.common.masks import MASK, seems_to_name
from accel_doctor_checks.common.scripts import Trace
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.common.vendor_stacks import for_each_stack
from accel_doctor_checks.common.wording import counted
from accel_doctor_checks.visibility._messages import ANY_MACHINE
from accel_doctor_checks.visibility._nvidia import mask_evidence, mask_fixes
from accel_doctor_checks.visibility._other_vendors import (
    UNKNOWN_CARDS,
    correction,
    existing,
    hides_all,
    index_lists,
    vendor_evidence,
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


@check(RULE, ("run", "triage"))
def on_this_machine(visibility: Visibility, environment: Environment, host: Host) -> Verdicts:
    mask = visibility.mask
    if mask is None or visibility.visible or not visibility.candidates:
        return
    if not visibility.observed and any(gpu.health != "ok" for gpu in visibility.candidates):
        yield Outcome.undetermined("the mask may name a GPU that does not answer")
        return
    deliberate = " That is the usual way to force the CPU." if mask in ("", "-1") else ""
    fixes = mask_fixes(visibility, environment)
    if environment.in_slurm_job and mask in ("", "NoDevFiles"):
        fixes.reverse()
    yield RULE.error(
        f"{MASK}={mask!r} hides every GPU.{deliberate}", mask_evidence(visibility, host), *fixes
    )


@for_each_stack(RULE, ("run", "triage"))
def on_other_vendors(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    kind, lists = stack.vendor.kind, index_lists(stack)
    void = [name for name, value in lists.items() if not existing(stack, value.split(",")[:1])]
    if hides_all(stack):
        name = (void or list(stack.masks))[0]
        summary = f"{name}={stack.masks[name]!r} hides every {kind}."
        yield RULE.error(summary, vendor_evidence(stack), correction(stack, name, environment))
    elif stack.masks and (not stack.devices or (stack.visible is None and not lists)):
        yield UNKNOWN_CARDS
    elif stack.visible is None:
        for name in (
            name for name in void if lists[name] and not existing(stack, seems_to_name(lists[name]))
        ):
            if not any("Max" in (device.name or "") for device in stack.devices):  # tiles count too
                summary = f"{name}={lists[name]!r} names no {kind} that is here."
                yield RULE.warning(
                    summary, vendor_evidence(stack), correction(stack, name, environment)
                )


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
    """With the GPUs listed, the live check speaks. Without, the value itself may tell."""
    mask, quote = environment.get(MASK), failure.no_device
    quote = quote or ticket.line_with(r"cudaGetDeviceCount.*Error 101")
    if mask is None or not quote or mask.startswith(("GPU-", "MIG-")) or (known and known.visible):
        return
    items = read_mask(mask, ANY_MACHINE)
    unset = Fix("show every GPU", [SetEnv(MASK, None)])
    evidence = [quote, ticket.line_with(MASK)]
    if known or not items or not items[0].gpu:
        notes = [f"Item {item.text!r}: {item.note}." for item in items[:1] if item.note]
        yield RULE.reported(f"{MASK}={mask!r} hides every GPU.", evidence + notes, unset)
    elif first := items[0].gpu.number:
        summary = f"{MASK}={mask!r} hides every GPU, unless the machine has more than {first}."
        yield from failure.as_side_note(RULE.reported(summary, evidence, unset, RUN_THERE))
