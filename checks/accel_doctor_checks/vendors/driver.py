"""Whether a job can reach a vendor's driver and its cards."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Verdicts
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.vendors import Stack
from accel_doctor_checks.common.device_fixes import node_access_fix, reboot, shut_out
from accel_doctor_checks.common.vendor_stacks import cards_on_the_bus, driver_runs, for_each_stack
from accel_doctor_checks.device_rules import LOST, NO_CONTAINER_DEVICE, PERMISSION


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


@for_each_stack(NO_CONTAINER_DEVICE)
def container(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    ours, present = stack.vendor, [node.path for node in stack.nodes]
    absent = [path for path in ours.control_nodes[:1] if path not in present]
    has_own_nodes = stack.nodes and not ours.makes_display_gpus
    if not host.container or host.wsl:
        yield Outcome.not_applicable("this is not a container")
    elif not driver_runs(stack):
        yield Outcome.undetermined("the host's driver is not loaded")
    elif (stack.cards or has_own_nodes) and (absent or not stack.card_nodes):
        first = ours.card_node.replace(r"/renderD\d+", "").replace(r"\d+", "0")
        paths = [*([node.path for node in stack.card_nodes] or [first]), *ours.control_nodes]
        options = [*(f"--device={path}" for path in paths), *ours.container_options]
        yield NO_CONTAINER_DEVICE.error(
            f"The host has {ours.title} cards, but this container was not given their device "
            "nodes.",
            [
                cards_on_the_bus(stack),
                f"There is no {absent[0] if stack.card_nodes else first} here.",
            ],
            Fix(
                "on the host, start the container again with the nodes, with your image for IMAGE",
                [["docker", "run", *options, "IMAGE"]],
            ),
        )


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
