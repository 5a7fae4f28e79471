"""driver.not-loaded: a card is present, but its driver is not."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Finding, Fix, Outcome, Rule, SetEnv, Verdicts, check, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import WSL_LIBRARIES, NvidiaStack
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.torch import TorchImport
from accel_doctor.facts.vendors import SmiReading, Stack
from accel_doctor.knowledge.error_codes import (
    CudaError,
    NvmlError,
)
from accel_doctor_checks.common.device_fixes import install_driver, read_the_log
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
    passed_if_cuda_answered,
)
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.common.vendor_stacks import cards_on_the_bus, driver_runs, for_each_stack
from accel_doctor_checks.driver._libraries import stub_loads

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


@check(RULE)
def not_loaded(stack: NvidiaStack, host: Host, reach: Reach) -> Verdicts:
    kernel = stack.kernel
    if not host.manages_driver:
        yield Outcome.not_applicable("this system has no such module to load")
    elif libcuda_absent(stack) and reach.by_torch:
        yield NOT_OURS_TO_FIND
    elif libcuda_absent(stack) and (kernel.version or stack.gpus) and not host.container:
        yield RULE.error(
            f"The kernel module ({stack.driver_version}) is loaded, but the driver's libcuda is "
            "not installed.",
            driver_errors(stack),
            install_driver(host, "install the whole NVIDIA driver with its compute libraries"),
        )
    elif driver_responds(stack):
        return
    elif (not kernel.version and kernel.cards) or _module_took_no_card(stack, host):
        rivals = sorted({card.driver for card in kernel.cards if card.driver} - {"nvidia"})
        yield RULE.error(
            "An NVIDIA card is present, but NVIDIA's driver is not running it.",
            [
                nvidia_cards_on_the_bus(stack),
                f"No nvidia module is loaded in kernel {host.kernel}."
                if not kernel.version
                else "",
                f"The card is bound to {', '.join(rivals)}." if rivals else "",
                "Secure Boot is on, and refuses unsigned modules." if host.secure_boot else "",
                *driver_errors(stack),
            ],
            *_load_fixes(stack, host, rivals),
        )
    elif not kernel.version:
        yield Outcome.undetermined("the driver lists no GPU, and no kernel module can be seen")


@check(RULE, silence=Outcome.not_applicable(""))
def on_a_host(stack: NvidiaStack, host: Host, reach: Reach) -> Verdicts:
    if not host.container:
        yield from off_the_path(RULE, stack, reach)


@check(RULE)
def not_supplied(stack: NvidiaStack, host: Host, imported: TorchImport | None) -> Verdicts:
    libcuda = stack.libcuda
    if host.manages_driver:
        yield Outcome.not_applicable("the driver is a module of this system")
    elif not libcuda or stub_loads(stack) or (host.container and libcuda.load_error):
        yield passed_if_cuda_answered(stack)
    elif stack.kernel.lent_by_windows and _passes_over_windows(stack):
        yield _shadowed(stack)
    elif (
        host.windows and libcuda.load_error and not (imported and imported.cuda_available is False)
    ):
        # Our own Python may be 32-bit, so only torch's word makes it certain.
        yield Outcome.undetermined("NVML answers, but nvcuda.dll does not load in accel-doctor")
    elif libcuda.load_error or (
        libcuda.init == CudaError.NO_DEVICE and not stack.gpus and not host.jetson
    ):
        yield RULE.error(
            "NVIDIA's driver is absent or incomplete, so CUDA cannot start.",
            driver_errors(stack),
            install_driver(host, "install NVIDIA's driver afresh"),
        )
    else:
        yield passed_if_cuda_answered(stack)


@for_each_stack(RULE)
def on_other_vendors(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    title, where = stack.vendor.title, " on the host" if host.container else ""
    if not host.manages_driver:
        yield Outcome.not_applicable("this system has no such module to load")
    elif not driver_runs(stack):
        module = stack.vendor.modules[0]
        yield RULE.error(
            f"A card of {title}'s is present, but its driver is not loaded.",
            [cards_on_the_bus(stack), f"There is no {module} module.", stack.problem],
            Fix(f"load the module{where}", [host.as_root("modprobe", module)], "changes-system"),
            Fix(
                f"if that fails, install {title}'s driver for this kernel{where}",
                risk="changes-system",
            ),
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
    host, unloaded = setup.host, ticket.shows(NO_MODULE)
    elsewhere = is_contained(ticket, host) or setup.other_vendor or ticket.shows(NOT_PASSED_IN)
    if elsewhere and not (unloaded and not (smi and smi.runtime)):
        return
    load = Fix("load the module", [host.as_root("modprobe", "nvidia")], "changes-system")
    fixes = [load] if unloaded and host.manages_driver else []
    if host.secure_boot and host.manages_driver:
        fixes = [Fix("enrol the module's key with mokutil, or turn Secure Boot off")]
    if "ROCk" in unloaded or "amdgpu" in unloaded:
        fixes = [load._replace(steps=[host.as_root("modprobe", "amdgpu")])]
        fixes = fixes if host.manages_driver else [Fix("install AMD's driver in Windows")]
    else:
        fixes.append(
            install_driver(
                host, "install NVIDIA's driver" + " for the running kernel" * host.manages_driver
            )
        )
    if quote := unloaded or ticket.shows(NO_LIBRARY):
        summary = "The driver is not installed, or its module is not loaded."
        finding = RULE.reported(summary, [quote], *fixes)
        firm = unloaded or "Error" in quote or "Found no" in quote
        if firm and "dlerror" not in quote:
            yield finding
        elif not failure.device_works:
            yield from failure.as_side_note(finding)


def _module_took_no_card(stack: NvidiaStack, host: Host) -> bool:
    bound = [card.driver == "nvidia" for card in stack.kernel.cards]
    if bound and not any(bound):
        return True
    # With the nodes in place, this answer cannot come from a container's isolation.
    reachable = bool(gpu_nodes(stack)) or not host.container
    return stack.nvml_init == NvmlError.DRIVER_NOT_LOADED and reachable and not stub_loads(stack)


def _load_fixes(stack: NvidiaStack, host: Host, rivals: list[str]) -> Iterator[Fix]:
    installed = stack.kernel.module_on_disk or stack.nvml_init == NvmlError.DRIVER_NOT_LOADED
    # From inside a container the host's modules cannot be seen, so loading is worth a try.
    if (installed or host.container) and not rivals:
        where = " on the host" if host.container else ""
        yield Fix(f"load the module{where}", [host.as_root("modprobe", "nvidia")], "changes-system")
    if installed and host.secure_boot:
        yield Fix(
            "enrol the module's signing key with mokutil, or turn Secure Boot off",
            risk="changes-system",
        )
    yield install_driver(host, "install NVIDIA's driver for this kernel")


def _passes_over_windows(stack: NvidiaStack) -> bool:
    libcuda = stack.libcuda
    if not libcuda or not (libcuda.load_error or libcuda.init):
        return False
    # With NVML at work, error 100 can be a mask's doing, unless a Linux driver's file gave it.
    return not (libcuda.library or "").startswith("/usr/lib/wsl/")


def _shadowed(stack: NvidiaStack) -> Finding:
    rival = stack.libcuda.library if stack.libcuda else None
    problem = f"{rival} loads in its place" if rival else "the loader does not look there"
    lasting = Fix(
        "remove the Linux driver's packages, such as libnvidia-compute: WSL must have none",
        risk="changes-system",
    )
    return RULE.error(
        f"Windows lends WSL its driver in {WSL_LIBRARIES}, but {problem}.",
        driver_errors(stack),
        Fix(
            "put Windows' libraries first", [SetEnv("LD_LIBRARY_PATH", WSL_LIBRARIES, prepend=True)]
        ),
        *([lasting] if rival else []),
    )
