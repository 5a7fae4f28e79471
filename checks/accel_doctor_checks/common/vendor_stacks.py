"""What the checks of vendors other than NVIDIA share."""

from __future__ import annotations

from collections.abc import Callable

from accel_doctor.api import Outcome, Rule, Verdicts, check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.vendors import Stack

NO_STACK = Outcome.not_applicable("no such accelerator was found")
StackCheck = Callable[[Stack, Host, Environment], Verdicts]


def for_each_stack(
    rule: Rule, commands: tuple[str, ...] = ("run",)
) -> Callable[[StackCheck], object]:
    """Declare `function(stack, host, environment)`, a check that runs once for each vendor."""

    def declare(function: StackCheck) -> object:
        def on_each(stacks: list[Stack], host: Host, environment: Environment) -> Verdicts:
            if not stacks:
                yield NO_STACK
            for stack in stacks:
                yield from list(function(stack, host, environment)) or [Outcome.passed("")]

        on_each.__name__ = function.__name__
        return check(rule, commands)(on_each)

    return declare


def cards_on_the_bus(stack: Stack) -> str:
    addresses = ", ".join(card.address for card in stack.cards)
    return f"{stack.vendor.title} cards on the PCI bus: {addresses}." if addresses else ""


def driver_runs(stack: Stack) -> bool:
    has_own_nodes = stack.nodes and not stack.vendor.makes_display_gpus
    return bool(stack.module_loaded or has_own_nodes or stack.devices)
