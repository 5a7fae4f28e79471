"""device.permission: this user may not open the device nodes."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import NvidiaStack
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.vendors import Stack
from accel_doctor.knowledge.error_codes import (
    NvmlError,
)
from accel_doctor_checks.common.device_fixes import ASK_SLURM_FOR_A_GPU, node_access_fix, shut_out
from accel_doctor_checks.common.nvidia_evidence import (
    driver_errors,
    driver_responds,
    nvidia_cards_on_the_bus,
)
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.common.vendor_stacks import for_each_stack

RULE = Rule(
    "device.permission",
    "This user may not open the device nodes",
    symptom='"Insufficient Permissions" from nvidia-smi, or a job that works only as root.',
    cause="The nodes in /dev belong to a group that you are not in, or a scheduler's cgroup keeps "
    "you from GPUs that you did not ask for.",
    fix="Join the nodes' group and log in again, or ask the scheduler for a GPU.",
    sources="NVIDIA's nvml.h and cuda.h.",
    explains=OF_AN_UNUSABLE_DEVICE,
)
REFUSED = sign(
    "NVMLError_NoPermission",
    "GPU access blocked by the operating system",
    "NVIDIA-SMI has failed because you do not have suffient permissions",
    "NvRmMemInitNvmap failed with Permission denied",
    'is not member of "render" group',
    'is not member of "video" group',
    "nvml … Insufficient Permissions",
    "pynvml … Insufficient Permissions",
)
_CLOSED_NODE = r"/dev/(?:nvidia|kfd|dri/|davinci|xpu).{0,80}Permission denied"


@check(RULE)
def on_this_machine(stack: NvidiaStack, host: Host, environment: Environment) -> Verdicts:
    closed = shut_out(stack.kernel.nodes)
    by_mode = [node for node in closed if not node.allowed]
    refused = stack.nvml_init == NvmlError.NO_PERMISSION or (
        bool(stack.gpus) and all(gpu.health == "denied" for gpu in stack.gpus)
    )
    if by_mode:
        yield RULE.error(
            "You may not open the NVIDIA device nodes.",
            [*(f"{node.describe()}." for node in by_mode[:4]), *driver_errors(stack)],
            node_access_fix(by_mode, host),
        )
    elif environment.in_slurm_job and (
        closed or refused or (stack.nvml_init == 0 and not stack.gpus)
    ):
        yield RULE.error(
            "This Slurm job was allocated no GPU, so the node's GPUs are closed to it.",
            [
                nvidia_cards_on_the_bus(stack),
                *driver_errors(stack),
                "The driver lists no GPU that this job may use.",
            ],
            ASK_SLURM_FOR_A_GPU,
        )
    elif refused or (closed and not host.container):
        yield RULE.error(
            "The driver refuses this user, or this user's cgroup, access to the GPUs.",
            [*driver_errors(stack), *(f"{node.describe()}." for node in stack.kernel.nodes[:4])]
            or ["NVML refuses every GPU."],
            Fix(
                "if a scheduler runs this machine, ask it for a GPU; otherwise have the nodes "
                "opened to you"
            ),
        )
    elif not stack.kernel.nodes and not driver_responds(stack):
        yield Outcome.not_applicable("there are no device nodes")


@for_each_stack(RULE)
def on_other_vendors(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    if not stack.nodes:
        yield Outcome.not_applicable("there are no device nodes")
    elif closed := shut_out(stack.nodes):
        by_mode = [node for node in closed if not node.allowed]
        barred = Fix("a cgroup bars them: ask the scheduler or the container runtime for the cards")
        yield RULE.error(
            f"You may not open the {stack.vendor.title} device nodes.",
            [f"{node.describe()}." for node in closed[:4]],
            node_access_fix(by_mode, host) if by_mode else barred,
        )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, failure: Failure) -> Verdicts:
    closed = ticket.line_with(r"^crw-rw----.* /dev/(?:nvidia\d|kfd)") if failure.no_device else ""
    if quote := ticket.shows(REFUSED) or ticket.line_with(_CLOSED_NODE) or closed:
        yield RULE.reported(
            "This user may not open the device nodes.",
            [quote],
            Fix(
                "join the group that owns them and log in again, or give a container "
                "--group-add; this shows the group",
                [["sh", "-c", "ls -lL /dev/nvidia* /dev/kfd /dev/dri/render* 2>/dev/null; id"]],
            ),
        )
