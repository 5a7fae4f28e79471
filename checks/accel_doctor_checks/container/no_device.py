"""container.no-device: this container was not given the host's accelerators."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import NvidiaStack
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.vendors import SmiReading, Stack
from accel_doctor.knowledge.error_codes import (
    CudaError,
    NvmlError,
)
from accel_doctor_checks.common.driver_access import (
    NO_LIBRARY,
    NO_MODULE,
    NOT_PASSED_IN,
    is_contained,
)
from accel_doctor_checks.common.libcuda_path import NOT_OURS_TO_FIND, Reach, off_the_path
from accel_doctor_checks.common.nvidia_evidence import (
    driver_errors,
    driver_responds,
    gpu_nodes,
    libcuda_absent,
    nvidia_cards_on_the_bus,
)
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.common.vendor_stacks import cards_on_the_bus, driver_runs, for_each_stack

RULE = Rule(
    "container.no-device",
    "This container was not given the host's accelerators",
    symptom="The host has GPUs, but inside there is no nvidia-smi, no libcuda or no device node.",
    cause="A container gets GPUs only on request, through the vendor's container toolkit. A "
    "running one can also lose them when systemd reloads on the host. GKE and Colab put the "
    "driver's libraries in a folder that has to be on LD_LIBRARY_PATH.",
    fix="Start it again with the GPU option, or add that folder. Never install a driver inside the "
    "image.",
    ignore_when="The container is meant to run on the CPU.",
    sources="NVIDIA/nvidia-container-toolkit, and its issue 48.",
    explains=OF_AN_UNUSABLE_DEVICE,
)
NO_TOOLKIT = sign(
    "could not select device driver … gpu",
    "unknown or invalid runtime name: nvidia",
    "Unknown runtime specified nvidia",
    "unresolvable CDI devices",
    "failed to discover GPU vendor from CDI",
    "nvidia-container-runtime … executable file not found",
    "nvidia-container-runtime … no such file or directory",
    'no runtime for "nvidia" is configured',
    "with capabilities: [[gpu]]",
)
REVOKED = sign("Failed to initialize NVML: Unknown Error")


@check(RULE)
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
    elif driver_responds(stack) or environment.in_slurm_job:
        return
    elif not nodes or (stack.nvml_init == 0 and stack.cuda_init == CudaError.NO_DEVICE):
        problem = "The host has an NVIDIA driver, but this container was given no GPU."
    elif revoked or stack.nvml_init == NvmlError.UNKNOWN:
        problem = (
            "This container has GPU nodes but cannot use them. A systemd reload on the host does "
            "that."
        )
    if problem:
        chosen = {
            name: environment.get(name)
            for name in ("NVIDIA_VISIBLE_DEVICES", "NVIDIA_DRIVER_CAPABILITIES")
        }
        yield RULE.error(
            problem,
            [
                nvidia_cards_on_the_bus(stack),
                "" if nodes else "There is no /dev/nvidiaN here.",
                *driver_errors(stack),
                *(f"{name} is {value!r}." for name, value in chosen.items() if value is not None),
            ],
            *container_fixes(host, lacks_compute=bool(stack.gpus)),
        )


@check(RULE, silence=Outcome.not_applicable(""))
def in_a_container(stack: NvidiaStack, host: Host, reach: Reach) -> Verdicts:
    if host.container:
        yield from off_the_path(RULE, stack, reach)


@for_each_stack(RULE)
def on_other_vendors(stack: Stack, host: Host, environment: Environment) -> Verdicts:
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
        yield RULE.error(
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


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host, failure: Failure, smi: SmiReading | None) -> Verdicts:
    rule, inside = RULE, is_contained(ticket, host)
    started_bare = ticket.line_with(r"docker run\b") and not ticket.line_with(
        r"--gpus|--runtime|--device|nvidia-docker|CDI"
    )
    unloaded = ticket.shows(NO_MODULE) if smi and smi.runtime else ""  # it works on the host
    lacks = ticket.shows(NO_LIBRARY) or unloaded or (failure.no_device if started_bare else "")
    if quote := ticket.shows(NO_TOOLKIT):
        configure = ("sudo", "nvidia-ctk", "runtime", "configure", "--runtime=docker")
        yield rule.reported(
            "The container engine cannot hand out GPUs: NVIDIA's container toolkit is not set up.",
            [quote],
            Fix(
                "install nvidia-container-toolkit on the host, then register it",
                [configure, ("sudo", "systemctl", "restart", "docker")],
                "loses-work",
            ),
        )
    elif quote := ticket.shows(REVOKED):
        yield rule.reported(
            "A running container has lost access to its GPUs. A systemd reload on the host does "
            "that.",
            [quote],
            Fix("start the container again, with each /dev/nvidia* node also named by --device"),
            Fix(
                "on the host, make the links that let the access outlast a reload",
                [("sudo", "nvidia-ctk", "system", "create-dev-char-symlinks", "--create-all")],
                "changes-system",
            ),
        )
    elif quote := ticket.shows(NOT_PASSED_IN) or (lacks if inside else ""):
        summary = "The container was not given the host's GPUs."
        finding = rule.reported(summary, [quote], *container_fixes(host, lacks_compute=False))
        yield from [] if failure.is_elsewhere and "Error" not in quote else [finding]
    elif started_bare and smi and not failure.device_works:
        summary = "The container is started without an option that gives it the host's GPUs."
        yield from failure.as_side_note(
            rule.reported(summary, [ticket.line_with("docker run")], *container_fixes(host, False)),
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
