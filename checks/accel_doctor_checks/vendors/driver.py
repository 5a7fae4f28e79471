"""Whether a job can reach a vendor's driver and its cards."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Verdicts
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.vendors import Stack
from accel_doctor_checks.common.device_fixes import node_access_fix, reboot, shut_out
from accel_doctor_checks.common.vendor_stacks import for_each_stack
from accel_doctor_checks.device_rules import LOST, PERMISSION


@for_each_stack(LOST, commands=("run", "ps"))
def in_error(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    if failed := [device.label for device in stack.devices if device.health == "lost"]:
        yield LOST.error(
            f"{', '.join(failed)} is in an error state, and needs a reset.",
            [f"{stack.vendor.title}'s tool shows that state."],
            reboot(host, ", or reset that card once its jobs have ended"),
        )
    elif stack.problem or not stack.devices:
        yield Outcome.undetermined(stack.stall or stack.problem)


@for_each_stack(PERMISSION)
def permission(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    if not stack.nodes:
        yield Outcome.not_applicable("there are no device nodes")
    elif closed := shut_out(stack.nodes):
        by_mode = [node for node in closed if not node.allowed]
        barred = Fix("a cgroup bars them: ask the scheduler or the container runtime for the cards")
        yield PERMISSION.error(
            f"You may not open the {stack.vendor.title} device nodes.",
            [f"{node.describe()}." for node in closed[:4]],
            node_access_fix(by_mode, host) if by_mode else barred,
        )
