"""A vendor's visibility variables. Only a documented effect is an error."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Outcome, SetEnv
from accel_doctor.facts.host import Environment
from accel_doctor.facts.vendors import Stack
from accel_doctor_checks.common.masks import seems_to_name

UNKNOWN_CARDS = Outcome.undetermined("the cards behind the mask are unknown")


def index_lists(stack: Stack) -> dict[str, str]:
    """The variables that are meant as lists of indices, and not as UUIDs, tiles or selectors."""
    return {
        k: v for k, v in stack.masks.items() if not re.search(r"[A-Z]{3}-|[a-z_]{5}:|\d\.\d", v)
    }


def existing(stack: Stack, items: list[str]) -> list[str]:
    return [item.strip() for item in items if item.strip() in map(str, stack.indices)]


def correction(stack: Stack, name: str, environment: Environment) -> Fix:
    if environment.in_slurm_job:
        return Fix(f"remove your own setting of {name}, and ask Slurm for the cards")
    value = ",".join(existing(stack, seems_to_name(stack.masks[name]))) or None
    if value == stack.masks[name]:  # it is valid alone, and fails after another variable
        return Fix("select with one variable only", [SetEnv(name, None)])
    return Fix(
        "name cards that exist, with plain commas" if value else "show every card",
        [SetEnv(name, value)],
    )


def vendor_evidence(stack: Stack) -> list[str]:
    indices = f"The indices here are {', '.join(map(str, stack.indices))}." if stack.devices else ""
    return [
        *(f"{k} is {v!r}." for k, v in stack.masks.items()),
        indices,
        *stack.vendor.mask_rules[:2],
    ]


def hides_all(stack: Stack) -> bool:
    return stack.visible == [] and any(stack.devices or not v.strip() for v in stack.masks.values())
