"""driver.not-loaded: a card is present, but its driver is not."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import (
    Finding,
    Fix,
    Outcome,
    Rule,
    SetEnv,
    Verdicts,
    check,
    sign,
    ticket_check,
)
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import WSL_LIBRARIES, NvidiaStack
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.torch import TorchImport
from accel_doctor.facts.vendors import SmiReading, Stack
from accel_doctor.knowledge.error_codes import CudaError, NvmlError
from accel_doctor_checks.common.device_fixes import install_driver, on_the_host, read_the_log
from accel_doctor_checks.common.driver_access import (
    NO_AMD_GPU_PASSED_IN,
    NO_DRIVER_FOUND,
    NO_NVIDIA_GPU_PASSED_IN,
    NO_NVIDIA_MODULE,
    RAISED_ERROR,
    failed_in_a_container,
    missing_library,
)
from accel_doctor_checks.common.libcuda_path import (
    FOUND_BY_TORCH,
    LibcudaSearch,
    libcuda_off_the_path,
)
from accel_doctor_checks.common.nvidia_evidence import (
    access_denied,
    bypasses_wsl_driver,
    driver_errors,
    driver_responds,
    gpu_nodes,
    libcuda_absent,
    nvidia_cards_on_the_bus,
    passed_if_cuda_answered,
)
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.common.vendor_stacks import cards_on_the_bus, driver_runs, for_each_stack
from accel_doctor_checks.driver._libraries import stub_loads
from accel_doctor_checks.driver._messages import STUB_NVML, nvidia_smi_works

RULE = Rule(
    "driver.not-loaded",
    "A card is present, but its driver is not",
    symptom='"Found no NVIDIA driver on your system", or nvidia-smi "couldn\'t communicate with '
    'the NVIDIA driver".',
    cause="The driver was never installed, was not rebuilt for a new kernel, is refused by Secure "
    "Boot, lost the card to nouveau, or lacks its libraries or has them off the loader path. The "
    "CUDA in pip's torch is no driver.",
    fix="Load the module if it is on disk; otherwise install the driver and reboot. In a container "
    "this is done on the host, under WSL in Windows, and on a Jetson by JetPack.",
    ignore_when="You do not mean to compute on this card.",
    sources="NVIDIA's nvml.h and cuda.h.",
    explains=OF_AN_UNUSABLE_DEVICE,
    listed_after=(
        "driver.stub-library",
        "driver.version-mismatch",
        "driver.unresponsive",
        "container",
        "device.lost",
        "device.permission",
    ),
)
NO_AMD_MODULE = sign("ROCk module is NOT loaded", "amdgpu not found in modules")
SUMMARY = "The driver is not installed, or its module is not loaded."
NO_MODULE_HERE = Outcome.not_applicable("this system has no such module to load")


@check(RULE)
def on_linux(stack: NvidiaStack, host: Host, search: LibcudaSearch) -> Verdicts:
    kernel = stack.kernel
    if not host.manages_driver:
        yield NO_MODULE_HERE
    elif libcuda_absent(stack) and search.torch_finds_it:
        yield FOUND_BY_TORCH
    elif libcuda_absent(stack) and (kernel.version or stack.gpus) and not host.container:
        yield RULE.error(
            f"The kernel module ({stack.driver_version}) is loaded, but the driver's libcuda is "
            "not installed.",
            driver_errors(stack),
            install_driver(host, "install the whole NVIDIA driver with its compute libraries"),
        )
    elif driver_responds(stack):
        return
    elif (not kernel.version and kernel.cards) or module_runs_no_card(stack, host):
        yield card_without_driver(stack, host)
    elif not kernel.version:
        yield Outcome.undetermined("the driver lists no GPU, and no kernel module can be seen")


@check(RULE, silence=Outcome.not_applicable(""))
def off_the_loader_path(stack: NvidiaStack, host: Host, search: LibcudaSearch) -> Verdicts:
    if not host.container:
        yield from libcuda_off_the_path(RULE, stack, search)


@check(RULE)
def on_windows_wsl_or_jetson(
    stack: NvidiaStack, host: Host, imported: TorchImport | None
) -> Verdicts:
    torch_fails = bool(imported and imported.cuda_available is False)
    finds_no_gpu = stack.cuda_init == CudaError.NO_DEVICE and not stack.gpus and not host.jetson
    if host.manages_driver:
        yield Outcome.not_applicable("the driver is a module of this system")
    elif stub_loads(stack) or (host.container and libcuda_absent(stack)):
        yield passed_if_cuda_answered(stack)
    elif bypasses_wsl_driver(stack):
        yield wsl_driver_bypassed(stack)
    elif host.windows and libcuda_absent(stack) and not torch_fails:
        # Our own Python may be 32-bit, so only torch's failure makes it certain.
        yield Outcome.undetermined("NVML answers, but nvcuda.dll does not load in accel-doctor")
    elif finds_no_gpu and (access_denied(stack) or (host.container and stack.kernel.version)):
        yield Outcome.passed("the driver is there, but gives no access to a GPU")
    elif libcuda_absent(stack) or finds_no_gpu:
        yield RULE.error(
            "NVIDIA's driver is absent or incomplete, so CUDA cannot start.",
            driver_errors(stack),
            *nvidia_fixes(host),
        )
    else:
        yield passed_if_cuda_answered(stack)


@for_each_stack(RULE)
def on_other_vendors(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    title = stack.vendor.title
    if not host.manages_driver:
        yield NO_MODULE_HERE
    elif not driver_runs(stack):
        module = stack.vendor.modules[0]
        yield RULE.error(
            f"A card of {title}'s is present, but its driver is not loaded.",
            [cards_on_the_bus(stack), f"There is no {module} module.", stack.problem],
            *other_vendor_fixes(host, title, module),
        )
    elif stack.cards and not stack.card_nodes and not host.container:
        yield RULE.error(
            f"{title}'s driver is loaded, but it set up no card.",
            [cards_on_the_bus(stack), "No card has a device node.", stack.probe_error],
            read_the_log(
                host, "read why; a usual cause is that 'Above 4G decoding' is off in the BIOS"
            ),
        )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, setup: Setup, failure: Failure, smi: SmiReading | None) -> Verdicts:
    host = setup.host
    has_another_cause = (
        failed_in_a_container(ticket, host)
        or setup.other_vendor
        or ticket.shows(NO_NVIDIA_GPU_PASSED_IN)
        or ticket.shows(NO_AMD_GPU_PASSED_IN)
    )
    # A stub of NVML answers "driver not loaded" on any machine.
    if ticket.shows(STUB_NVML) or (has_another_cause and nvidia_smi_works(smi)):
        return
    if line := ticket.shows(NO_NVIDIA_MODULE):
        fixes = nvidia_fixes(host, try_loading=not host.secure_boot, may_be_unsigned=True)
        yield RULE.reported(SUMMARY, [line], *fixes)
    elif line := ticket.shows(NO_AMD_MODULE):
        yield RULE.reported(SUMMARY, [line], *other_vendor_fixes(host, "AMD", "amdgpu"))
    elif not has_another_cause and (line := missing_library(ticket)):
        finding = RULE.reported(SUMMARY, [line], *nvidia_fixes(host, may_be_unsigned=True))
        if ticket.shows(NO_DRIVER_FOUND) or ticket.shows(RAISED_ERROR):
            yield finding
        elif not failure.device_works:
            yield from failure.as_side_note(finding)


def nvidia_fixes(
    host: Host, try_loading: bool = False, may_be_unsigned: bool = False
) -> Iterator[Fix]:
    if not host.manages_driver:
        yield install_driver(host, "install NVIDIA's driver")
        return
    if try_loading:
        yield load_module(host, "nvidia")
    if may_be_unsigned and host.secure_boot:
        yield Fix(
            "enrol the module's signing key with mokutil, or turn Secure Boot off",
            risk="changes-system",
        )
    yield install_driver(host, "install NVIDIA's driver for the running kernel")


def other_vendor_fixes(host: Host, title: str, module: str) -> Iterator[Fix]:
    if not host.manages_driver:
        yield Fix(f"install {title}'s driver in Windows", risk="changes-system")
        return
    yield load_module(host, module)
    yield Fix(
        f"if that fails, install {title}'s driver for the running kernel{on_the_host(host)}",
        risk="changes-system",
    )


def load_module(host: Host, module: str) -> Fix:
    step = host.as_root("modprobe", module)
    return Fix(f"load the module{on_the_host(host)}", [step], "changes-system")


def module_runs_no_card(stack: NvidiaStack, host: Host) -> bool:
    cards = stack.kernel.cards
    if cards and all(card.driver != "nvidia" for card in cards):
        return True
    # With the nodes in place, this answer cannot come from a container's isolation.
    reachable = bool(gpu_nodes(stack)) or not host.container
    return stack.nvml_init == NvmlError.DRIVER_NOT_LOADED and reachable and not stub_loads(stack)


def card_without_driver(stack: NvidiaStack, host: Host) -> Finding:
    kernel = stack.kernel
    other_drivers = sorted({card.driver for card in kernel.cards if card.driver} - {"nvidia"})
    evidence = [nvidia_cards_on_the_bus(stack)]
    if not kernel.version:
        evidence.append(f"No nvidia module is loaded in kernel {host.kernel}.")
    if other_drivers:
        evidence.append(f"The card is bound to {', '.join(other_drivers)}.")
    if host.secure_boot:
        evidence.append("Secure Boot is on, and refuses unsigned modules.")
    installed = kernel.module_on_disk or stack.nvml_init == NvmlError.DRIVER_NOT_LOADED
    # From inside a container the host's modules cannot be seen, so loading is worth a try.
    try_loading = bool(installed or host.container) and not other_drivers
    return RULE.error(
        "An NVIDIA card is present, but NVIDIA's driver is not running it.",
        [*evidence, *driver_errors(stack)],
        *nvidia_fixes(host, try_loading, may_be_unsigned=installed),
    )


def wsl_driver_bypassed(stack: NvidiaStack) -> Finding:
    step = SetEnv("LD_LIBRARY_PATH", WSL_LIBRARIES, prepend=True)
    problem, fixes = "the loader does not look there", [Fix("put Windows' libraries first", [step])]
    if stack.libcuda and stack.libcuda.library:
        problem = f"{stack.libcuda.library} loads in its place"
        fixes.append(
            Fix(
                "remove the Linux driver's packages, such as libnvidia-compute: WSL must have none",
                risk="changes-system",
            )
        )
    summary = f"Windows lends WSL its driver in {WSL_LIBRARIES}, but {problem}."
    return RULE.error(summary, driver_errors(stack), *fixes)
