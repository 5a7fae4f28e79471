"""visibility.truncated: a mask selects fewer devices than it seems to name."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, SetEnv, Verdicts, check, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.masks import read_mask
from accel_doctor.facts.nvidia import Visibility
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.vendors import Stack
from accel_doctor_checks.common.masks import MASK, seems_to_name
from accel_doctor_checks.common.vendor_stacks import for_each_stack
from accel_doctor_checks.visibility._messages import ANY_MACHINE, COUNT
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
    "visibility.truncated",
    "A mask selects fewer devices than it seems to name",
    symptom='Fewer GPUs than expected, or "invalid device ordinal" on the higher ranks.',
    cause="The driver reads digits up to a plain comma and stops at the first bad item, silently. "
    "So 0-3, 0 1 and a full-width comma all give GPU 0 alone.",
    fix="Write valid indices with plain commas between them.",
    ignore_when="One script serves machines with different numbers of GPUs.",
    sources="CUDA Programming Guide, environment variables; torch's own parser.",
    explains=("device.too-few", "visibility.invalid-ordinal"),
)


@check(RULE, ("run", "triage"))
def on_this_machine(visibility: Visibility, environment: Environment, host: Host) -> Verdicts:
    named, seen = len(seems_to_name(visibility.mask or "")), len(visibility.visible)
    if not 0 < seen < named:
        return
    if not visibility.observed and all((item.text.startswith("MIG-")) for item in visibility.items):
        yield Outcome.undetermined("only the driver can tell how many MIG instances it shows")
        return
    yield RULE.warning(
        f"{MASK}={visibility.mask!r} seems to name {named} GPUs, but gives {seen}.",
        mask_evidence(visibility, host),
        *mask_fixes(visibility, environment),
    )


@for_each_stack(RULE, ("run", "triage"))
def on_other_vendors(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    if stack.masks and not stack.devices:
        yield UNKNOWN_CARDS
    for name, value in index_lists(stack).items() if stack.devices and not hides_all(stack) else ():
        named = seems_to_name(value)
        in_force = stack.vendor.select(
            stack.indices, {k: v for k, v in stack.masks.items() if k != name}
        )
        idle = stack.visible is not None and in_force == stack.visible and len(stack.masks) > 1
        if (
            not idle
            and existing(stack, named)
            and len(existing(stack, value.split(","))) < len(named)
        ):
            yield RULE.warning(
                f"{name}={value!r} is not a plain list of {stack.vendor.kind}s that are here.",
                vendor_evidence(stack),
                correction(stack, name, environment),
            )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, environment: Environment, failure: Failure) -> Verdicts:
    mask = environment.get(MASK) or ""
    kept, named = [item for item in read_mask(mask, ANY_MACHINE) if item.gpu], seems_to_name(mask)
    counted_there = ticket.search(COUNT)
    given = int(counted_there[1]) if counted_there else len(kept)
    if 0 < given < len(named) and all(map(str.isdigit, named)) and not failure.is_elsewhere:
        fix = Fix("write the indices with plain commas", [SetEnv(MASK, ",".join(named))])
        if len(kept) == len(named):
            fix = Fix(f"name only GPUs that exist: the list ends at {named[given]}")
        yield RULE.reported(
            f"{MASK}={mask!r} seems to name {len(named)} GPUs, but gives {given}.",
            [ticket.line_with(MASK)],
            fix,
            severity="warning",
        )
