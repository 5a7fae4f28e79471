"""visibility.truncated: a mask selects fewer devices than it seems to name."""

from __future__ import annotations

from accel_doctor.api import Outcome, Rule, Verdicts, check, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import Visibility
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.vendors import Stack
from accel_doctor_checks.common.masks import MASK, seems_to_name
from accel_doctor_checks.common.vendor_stacks import for_each_stack
from accel_doctor_checks.visibility._messages import MASK_LINE, predicted, stated_count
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
    mask, given = visibility.mask or "", len(visibility.visible)
    if not 0 < given < len(seems_to_name(mask)):
        return
    if not visibility.observed and all(item.text.startswith("MIG-") for item in visibility.items):
        yield Outcome.undetermined("only the driver can tell how many MIG instances it shows")
        return
    evidence = mask_evidence(visibility, host)
    yield RULE.warning(summary(mask, given), evidence, *mask_fixes(visibility, environment))


@for_each_stack(RULE, ("run", "triage"))
def on_other_vendors(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    if stack.masks and not stack.devices:
        yield UNKNOWN_CARDS
    if not stack.devices or hides_every_card(stack):
        return
    for name, value in index_lists(stack).items():
        named = seems_to_name(value)
        loses_some = len(existing_indices(stack, value.split(","))) < len(named)
        if loses_some and existing_indices(stack, named) and not is_overridden(stack, name):
            yield RULE.warning(
                f"{name}={value!r} is not a plain list of {stack.vendor.kind}s that are here.",
                vendor_mask_evidence(stack),
                vendor_mask_fix(stack, name, environment),
            )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, environment: Environment, failure: Failure) -> Verdicts:
    mask = environment.get(MASK) or ""
    named, visibility = seems_to_name(mask), predicted(mask)
    given = stated_count(ticket)
    if given is None:
        given = len(visibility.visible)
    if failure.is_elsewhere or not 0 < given < len(named) or not all(map(str.isdecimal, named)):
        return
    if len(visibility.visible) == len(named):
        # The list is well formed, so it ends at a GPU that does not exist.
        visibility = predicted(mask, gpu_count=max(map(int, named[:given])) + 1)
    fixes = mask_fixes(visibility, environment)
    yield RULE.reported(summary(mask, given), [ticket.shows(MASK_LINE)], *fixes, severity="warning")


def summary(mask: str, given: int) -> str:
    return f"{MASK}={mask!r} seems to name {len(seems_to_name(mask))} GPUs, but gives {given}."


def is_overridden(stack: Stack, name: str) -> bool:
    """Whether the other variables select the same cards without this one."""
    others = {other: value for other, value in stack.masks.items() if other != name}
    if not others or stack.visible is None:
        return False
    return stack.vendor.select(stack.indices, others) == stack.visible
