"""device.permission: this user may not open the device nodes."""

from __future__ import annotations

from collections.abc import Sequence

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, pattern, sign, ticket_check
from accel_doctor.facts.host import Environment, Host, Node
from accel_doctor.facts.nvidia import NvidiaStack
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.vendors import Stack
from accel_doctor.knowledge.error_codes import NvmlError
from accel_doctor_checks.common.device_fixes import ASK_SLURM_FOR_A_GPU
from accel_doctor_checks.common.nvidia_evidence import (
    access_denied,
    driver_errors,
    driver_responds,
    nvidia_cards_on_the_bus,
)
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.common.vendor_stacks import for_each_stack

RULE = Rule(
    "device.permission",
    "This user may not open the device nodes",
    symptom='"Failed to initialize NVML: Insufficient Permissions" from nvidia-smi, or a job that '
    "works only as root.",
    cause="The nodes in /dev belong to a group that you are not in, or a scheduler's cgroup keeps "
    "you from GPUs that you did not ask for.",
    fix="Join the nodes' group and log in again, or ask the scheduler for a GPU.",
    sources="NVIDIA's nvml.h and cuda.h; microsoft/WSL#9166 and #11865.",
    explains=OF_AN_UNUSABLE_DEVICE,
)
MESSAGES = sign(
    "NVMLError_NoPermission",
    "NVIDIA-SMI has failed because you do not have suffient permissions",
    "NvRmMemInitNvmap failed with Permission denied",
    'is not member of "render" group',
    'is not member of "video" group',
    "nvml … Insufficient Permissions",
    "pynvml … Insufficient Permissions",
)
BLOCKED_BY_THE_SYSTEM = sign("GPU access blocked by the operating system")
NODE_REFUSED = pattern(
    r"/dev/(?:nvidia|kfd|dri/|davinci|xpu).{0,80}Permission denied", "Permission denied"
)
# A row of `ls -l` for a node that only its group may open.
GROUP_ONLY_NODE = pattern(r"^crw-rw----.* /dev/(?:nvidia\d|kfd)", "crw-rw----")
NO_NODES = Outcome.not_applicable("there are no device nodes")
GROUP_READS_AND_WRITES = 0o060


@check(RULE)
def on_this_machine(stack: NvidiaStack, host: Host, environment: Environment) -> Verdicts:
    closed = closed_nodes(stack.kernel.nodes)
    closed_by_mode = [node for node in closed if not node.allowed]
    refused, errors = access_denied(stack), driver_errors(stack)
    lists_no_gpu = stack.nvml_init == 0 and not stack.gpus
    fix = best_fix(host, environment, closed, stack.nvml_init == NvmlError.OPERATING_SYSTEM)
    if closed_by_mode:
        yield RULE.error(summary("NVIDIA"), [*described(closed_by_mode), *errors], fix)
    elif environment.in_slurm_job and (closed or refused or lists_no_gpu):
        cards = nvidia_cards_on_the_bus(stack)
        yield RULE.error(
            "This Slurm job was allocated no GPU, so the node's GPUs are closed to it.",
            [cards, *errors, "The driver lists no GPU that this job may use."],
            fix,
        )
    elif refused or (closed and not host.container):
        yield RULE.error(
            "The driver refuses this user, or this user's cgroup, access to the GPUs.",
            [*errors, *described(stack.kernel.nodes)] or ["NVML refuses every GPU."],
            fix,
        )
    elif not stack.kernel.nodes and not driver_responds(stack):
        yield NO_NODES


@for_each_stack(RULE)
def on_other_vendors(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    if not stack.nodes:
        yield NO_NODES
    elif closed := closed_nodes(stack.nodes):
        yield RULE.error(
            summary(stack.vendor.title), described(closed), best_fix(host, environment, closed)
        )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host, environment: Environment, failure: Failure) -> Verdicts:
    blocked = ticket.shows(BLOCKED_BY_THE_SYSTEM)
    line = blocked or ticket.shows(MESSAGES) or ticket.shows(NODE_REFUSED)
    if not line and failure.no_device:
        line = ticket.shows(GROUP_ONLY_NODE)
    if line:
        yield RULE.reported(summary(), [line], best_fix(host, environment, blocked=bool(blocked)))


def summary(vendor: str = "") -> str:
    nodes = f"{vendor} device nodes" if vendor else "device nodes"
    return f"This user may not open the {nodes}."


def best_fix(
    host: Host,
    environment: Environment,
    closed: Sequence[Node] | None = None,
    blocked: bool = False,
) -> Fix:
    """`closed` is None when the nodes cannot be examined, as in a log.

    `blocked` is NVML's "access blocked by the operating system".
    """
    if closed_by_mode := [node for node in closed or () if not node.allowed]:
        return open_the_nodes(closed_by_mode, host)
    if environment.in_slurm_job and closed is not None:
        return ASK_SLURM_FOR_A_GPU
    if host.windows:
        return Fix("run it in a terminal that was opened as an administrator")
    if host.wsl and blocked:
        return Fix(
            "in Windows, see that nvidia-smi shows the GPU in WDDM mode and not TCC, then update "
            "the driver and WSL; inside WSL, install no driver",
            risk="changes-system",
        )
    if closed is None:
        return Fix(
            "join the group that owns the nodes and log in again, give a container --group-add, "
            "or ask the scheduler for a GPU; this shows the group",
            [["sh", "-c", "ls -lL /dev/nvidia* /dev/kfd /dev/dri/render* 2>/dev/null; id"]],
        )
    return Fix(
        "if a scheduler or a container runtime hands out the cards, ask it for one; otherwise "
        "have the nodes opened to you"
    )


def open_the_nodes(nodes: Sequence[Node], host: Host) -> Fix:
    group = nodes[0].group
    open_to_the_group = all(
        node.group == group and node.mode & GROUP_READS_AND_WRITES == GROUP_READS_AND_WRITES
        for node in nodes
    )
    if open_to_the_group and group != "root":
        if host.container:
            return Fix(f"start the container with --group-add {group}")
        if host.user:
            step = ("sudo", "usermod", "-aG", group, host.user)
            return Fix(f"join the group {group}, then log in again", [step], "changes-system")
    return Fix(
        "open the nodes to all users, as the driver does by default; a udev rule makes it last",
        [("sudo", "chmod", "a+rw", *(node.path for node in nodes))],
        "changes-system",
    )


def closed_nodes(nodes: Sequence[Node]) -> list[Node]:
    """The nodes that cannot be opened, if they leave no card to use.

    On a shared machine it is normal that some of the cards are closed.
    """
    closed = [node for node in nodes if not node.accessible]
    control_node_closed = any(not node.is_card for node in closed)
    card_open = any(node.is_card and node.accessible for node in nodes)
    return closed if control_node_closed or not card_open else []


def described(nodes: Sequence[Node]) -> list[str]:
    return [f"{node.describe()}." for node in nodes[:4]]
