"""Why a job cannot reach the driver: none is loaded, or a container or permission bars it."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Fix, Outcome, Verdicts, check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import NvidiaStack
from accel_doctor_checks.common.device_fixes import ASK_SLURM_FOR_A_GPU, node_access_fix, shut_out
from accel_doctor_checks.common.driver_access import driver_answers, gpu_nodes, libcuda_absent
from accel_doctor_checks.common.libcuda_path import NOT_OURS_TO_FIND, Reach
from accel_doctor_checks.common.nvidia_evidence import answers, cards
from accel_doctor_checks.device_rules import NO_CONTAINER_DEVICE, PERMISSION

_NO_PERMISSION = 4
_UNKNOWN = 999
_NO_DEVICE = 100


@check(NO_CONTAINER_DEVICE)
def container(stack: NvidiaStack, host: Host, environment: Environment, reach: Reach) -> Verdicts:
    if not host.container:
        yield Outcome.not_applicable("this is not a container")
        return
    if not stack.kernel.version and not stack.gpus and not (host.jetson and libcuda_absent(stack)):
        yield Outcome.undetermined("the host's driver is not loaded")
        return
    if libcuda_absent(stack) and reach.by_torch:
        yield NOT_OURS_TO_FIND
        return
    nodes, problem = gpu_nodes(stack), None
    revoked = nodes and not any(node.accessible for node in nodes) and all(n.allowed for n in nodes)
    if libcuda_absent(stack):
        problem = "The host has an NVIDIA driver, but this container was not given its libcuda."
    elif driver_answers(stack) or environment.in_slurm_job:
        return
    elif not nodes or (stack.nvml_init == 0 and stack.cuda_init == _NO_DEVICE):
        problem = "The host has an NVIDIA driver, but this container was given no GPU."
    elif revoked or stack.nvml_init == _UNKNOWN:
        problem = (
            "This container has GPU nodes but cannot use them. A systemd reload on the host does "
            "that."
        )
    if problem:
        chosen = {
            name: environment.get(name)
            for name in ("NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES")
        }
        yield NO_CONTAINER_DEVICE.error(
            problem,
            [
                cards(stack),
                "" if nodes else "There is no /dev/nvidiaN here.",
                *answers(stack),
                *(f"{name} is {value!r}." for name, value in chosen.items() if value is not None),
            ],
            *container_fixes(host, lacks_compute=bool(stack.gpus)),
        )


def container_fixes(host: Host, lacks_compute: bool) -> Iterator[Fix]:
    if lacks_compute:
        yield Fix("start the container with NVIDIA_DRIVER_CAPABILITIES=compute,utility")
    if host.container == "kubernetes":
        yield Fix(
            "add `nvidia.com/gpu: 1` under the container's resources.limits, and make the pod again"
        )
        return
    option = ["--runtime", "nvidia"] if host.jetson else ["--gpus", "all"]
    command = {
        "apptainer": ["apptainer", "run", "--nv", "IMAGE"],
        "podman": ["podman", "run", "--device", "nvidia.com/gpu=all", "IMAGE"],
    }.get(host.container or "", ["docker", "run", *option, "IMAGE"])
    yield Fix(
        "on the host, start the container again with GPUs, with your image for IMAGE", [command]
    )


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
