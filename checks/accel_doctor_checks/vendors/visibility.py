"""A vendor's visibility variables. Only a documented effect is an error."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Outcome, SetEnv, Verdicts
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.vendors import Stack
from accel_doctor_checks.common.masks import seems_to_name
from accel_doctor_checks.common.vendor_stacks import for_each_stack
from accel_doctor_checks.device_rules import CONFLICT, HIDES_ALL, TRUNCATED

_UNKNOWN_CARDS = Outcome.undetermined("the cards behind the mask are unknown")


def _lists(stack: Stack) -> dict[str, str]:
    """The variables that are meant as lists of indices, and not as UUIDs, tiles or selectors."""
    return {
        k: v for k, v in stack.masks.items() if not re.search(r"[A-Z]{3}-|[a-z_]{5}:|\d\.\d", v)
    }


def _existing(stack: Stack, items: list[str]) -> list[str]:
    return [item.strip() for item in items if item.strip() in map(str, stack.indices)]


def _correction(stack: Stack, name: str, environment: Environment) -> Fix:
    if environment.in_slurm_job:
        return Fix(f"remove your own setting of {name}, and ask Slurm for the cards")
    value = ",".join(_existing(stack, seems_to_name(stack.masks[name]))) or None
    if value == stack.masks[name]:  # it is valid alone, and fails after another variable
        return Fix("select with one variable only", [SetEnv(name, None)])
    return Fix(
        "name cards that exist, with plain commas" if value else "show every card",
        [SetEnv(name, value)],
    )


def _evidence(stack: Stack) -> list[str]:
    indices = f"The indices here are {', '.join(map(str, stack.indices))}." if stack.devices else ""
    return [
        *(f"{k} is {v!r}." for k, v in stack.masks.items()),
        indices,
        *stack.vendor.mask_rules[:2],
    ]


def _hides_all(stack: Stack) -> bool:
    return stack.visible == [] and any(stack.devices or not v.strip() for v in stack.masks.values())


@for_each_stack(HIDES_ALL, ("run", "triage"))
def hides_all(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    kind, lists = stack.vendor.kind, _lists(stack)
    void = [name for name, value in lists.items() if not _existing(stack, value.split(",")[:1])]
    if _hides_all(stack):
        name = (void or list(stack.masks))[0]
        summary = f"{name}={stack.masks[name]!r} hides every {kind}."
        yield HIDES_ALL.error(summary, _evidence(stack), _correction(stack, name, environment))
    elif stack.masks and (not stack.devices or (stack.visible is None and not lists)):
        yield _UNKNOWN_CARDS
    elif stack.visible is None:
        for name in (
            name
            for name in void
            if lists[name] and not _existing(stack, seems_to_name(lists[name]))
        ):
            if not any("Max" in (device.name or "") for device in stack.devices):  # tiles count too
                summary = f"{name}={lists[name]!r} names no {kind} that is here."
                yield HIDES_ALL.warning(
                    summary, _evidence(stack), _correction(stack, name, environment)
                )


@for_each_stack(TRUNCATED, ("run", "triage"))
def truncated(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    if stack.masks and not stack.devices:
        yield _UNKNOWN_CARDS
    for name, value in _lists(stack).items() if stack.devices and not _hides_all(stack) else ():
        named = seems_to_name(value)
        in_force = stack.vendor.select(
            stack.indices, {k: v for k, v in stack.masks.items() if k != name}
        )
        idle = stack.visible is not None and in_force == stack.visible and len(stack.masks) > 1
        if (
            not idle
            and _existing(stack, named)
            and len(_existing(stack, value.split(","))) < len(named)
        ):
            yield TRUNCATED.warning(
                f"{name}={value!r} is not a plain list of {stack.vendor.kind}s that are here.",
                _evidence(stack),
                _correction(stack, name, environment),
            )


@for_each_stack(CONFLICT, ("run", "triage"))
def conflict(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    lists = {tuple(seems_to_name(value)) for value in stack.masks.values()}
    if stack.vendor.masks_must_agree and len(lists) > 1 and all(lists):
        first, second = list(stack.masks)[:2]
        yield CONFLICT.warning(
            f"{first} and {second} select different cards.",
            [f"{name} is {value!r}." for name, value in stack.masks.items()],
            Fix("give both the same list", [SetEnv(second, stack.masks[first])]),
        )
