"""Why a job cannot reach the driver: none is loaded, or a container or permission bars it."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Verdicts, check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import NvidiaStack
from accel_doctor_checks.common.device_fixes import ASK_SLURM_FOR_A_GPU, node_access_fix, shut_out
from accel_doctor_checks.common.driver_access import driver_answers
from accel_doctor_checks.common.nvidia_evidence import answers, cards
from accel_doctor_checks.device_rules import PERMISSION

_NO_PERMISSION = 4


@check(PERMISSION)
def permission(stack: NvidiaStack, host: Host, environment: Environment) -> Verdicts:
    closed = shut_out(stack.kernel.nodes)
    by_mode = [node for node in closed if not node.allowed]
    refused = stack.nvml_init == _NO_PERMISSION or (
        bool(stack.gpus) and all(gpu.health == "denied" for gpu in stack.gpus)
    )
    if by_mode:
        yield PERMISSION.error(
            "You may not open the NVIDIA device nodes.",
            [*(f"{node.describe()}." for node in by_mode[:4]), *answers(stack)],
            node_access_fix(by_mode, host),
        )
    elif environment.in_slurm_job and (
        closed or refused or (stack.nvml_init == 0 and not stack.gpus)
    ):
        yield PERMISSION.error(
            "This Slurm job was allocated no GPU, so the node's GPUs are closed to it.",
            [cards(stack), *answers(stack), "The driver lists no GPU that this job may use."],
            ASK_SLURM_FOR_A_GPU,
        )
    elif refused or (closed and not host.container):
        yield PERMISSION.error(
            "The driver refuses this user, or this user's cgroup, access to the GPUs.",
            [*answers(stack), *(f"{node.describe()}." for node in stack.kernel.nodes[:4])]
            or ["NVML refuses every GPU."],
            Fix(
                "if a scheduler runs this machine, ask it for a GPU; otherwise have the nodes "
                "opened to you"
            ),
        )
    elif not stack.kernel.nodes and not driver_answers(stack):
        yield Outcome.not_applicable("there are no device nodes")
