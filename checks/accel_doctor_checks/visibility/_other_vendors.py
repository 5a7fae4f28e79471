"""Evidence and fixes for the visibility variables of vendors other than NVIDIA."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Outcome, SetEnv
from accel_doctor.facts.host import Environment
from accel_doctor.facts.vendors import Stack
from accel_doctor_checks.common.masks import seems_to_name

UNKNOWN_CARDS = Outcome.undetermined("the cards behind the mask are unknown")
_UUID_SELECTOR_OR_TILE = r"[A-Z]{3}-|[a-z_]{5}:|\d\.\d"


def index_lists(stack: Stack) -> dict[str, str]:
    """The variables that are meant as lists of indices."""
    masks = stack.masks.items()
    return {name: value for name, value in masks if not re.search(_UUID_SELECTOR_OR_TILE, value)}


def existing_indices(stack: Stack, items: list[str]) -> list[str]:
    return [item.strip() for item in items if item.strip() in map(str, stack.indices)]


def hides_every_card(stack: Stack) -> bool:
    """Without a list of the cards, only an empty value is sure to hide them all."""
    return stack.visible == [] and any(
        stack.devices or not value.strip() for value in stack.masks.values()
    )


def vendor_mask_evidence(stack: Stack) -> list[str]:
    lines = [f"{name} is {value!r}." for name, value in stack.masks.items()]
    if stack.devices:
        lines.append(f"The indices here are {', '.join(map(str, stack.indices))}.")
    return [*lines, *stack.vendor.mask_rules[:2]]


def vendor_mask_fix(stack: Stack, name: str, environment: Environment) -> Fix:
    if environment.in_slurm_job:
        return Fix(f"remove your own setting of {name}, and ask Slurm for the cards")
    value = ",".join(existing_indices(stack, seems_to_name(stack.masks[name])))
    if not value:
        return Fix("show every card", [SetEnv(name, None)])
    if value == stack.masks[name]:  # It is valid alone, and fails after another variable.
        return Fix("select with one variable only", [SetEnv(name, None)])
    return Fix("name cards that exist, with plain commas", [SetEnv(name, value)])
