"""A driver that cannot be reached: absent, of two versions, replaced, or outside the container."""

from __future__ import annotations

from accel_doctor.api import Fix, Verdicts, sign, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.vendors import SmiReading
from accel_doctor_checks.common.device_fixes import install_driver, read_the_log, reboot
from accel_doctor_checks.common.driver_access import (
    NO_LIBRARY,
    NO_MODULE,
    NOT_PASSED_IN,
    is_contained,
)
from accel_doctor_checks.common.loader_fixes import without
from accel_doctor_checks.device_rules import (
    COMPAT_LIBRARY,
    FABRIC_MANAGER,
    INIT_FAILED,
    NO_CONTAINER_DEVICE,
    NOT_LOADED,
    PERMISSION,
    STUB_LIBRARY,
    VERSION_MISMATCH,
)
from accel_doctor_checks.nvidia.access import container_fixes

TWO_VERSIONS = sign(
    "Driver/library version mismatch",
    "NVML_ERROR_LIB_RM_VERSION_MISMATCH",
    "NVMLError_LibRmVersionMismatch",
    "NVML/RM version mismatch",
    "NVRM: API mismatch",
    "kernel version … does not match DSO version",
)
ERROR_803 = sign(
    "system has unsupported display driver",
    "display driver / cuda driver combination",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
    "cudaErrorSystemDriverMismatch",
    "cudaGetDeviceCount … Error 803",
    "CUDA error 803",
)
ERROR_804 = sign(
    "forward compatibility was attempted",
    "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE",
    "cudaErrorCompatNotSupportedOnDevice",
    "cudaGetDeviceCount … Error 804",
    "CUDA error 804",
)
STUB = sign(
    "driver is a stub library",
    "CUDA_ERROR_STUB_LIBRARY",
    "cudaErrorStubLibrary",
    "cudaGetDeviceCount … Error 34",
    "cuInit … ERROR (34)",
    "CudaAPIError: [34]",
    "always run with libnvidia-ml.so that is installed with your NVIDIA Display Driver",
    "mixed up the stub version of NVML",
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
FABRIC = sign(
    "system not yet initialized",
    "CUDA_ERROR_SYSTEM_NOT_READY",
    "cudaErrorSystemNotReady",
    "cudaGetDeviceCount … Error 802",
    "CUDA error 802",
    "cudaGetDeviceCount returned 802",
    "fabric manager NVIDIA GPU driver interface version … match",
    "Failed to start NVIDIA fabric manager",
)
NO_START = sign(
    "CUDA unknown error",
    "CUDA driver initialization failed",
    "cuInit … CUDA_ERROR_UNKNOWN",
    "cudaGetDeviceCount returned 999",
    "CUDA-capable devices are busy or unavailable",
    "CUDA-capable device(s) is/are busy or unavailable",
)
_CLOSED_NODE = r"/dev/(?:nvidia|kfd|dri/|davinci|xpu).{0,80}Permission denied"


def _folders(environment: Environment, kind: str) -> list[str]:
    return [entry for entry in environment.entries("LD_LIBRARY_PATH") if f"/{kind}" in entry]


def _off_the_path(environment: Environment, kind: str) -> Fix:
    if found := _folders(environment, kind):
        step = without(environment, "LD_LIBRARY_PATH", found)
        return Fix(f"take {', '.join(found)} off LD_LIBRARY_PATH", [step])
    return Fix(
        f"take the {kind} folder off LD_LIBRARY_PATH and out of /etc/ld.so.conf.d; this shows "
        "what loads",
        [["sh", "-c", "echo $LD_LIBRARY_PATH; /sbin/ldconfig -p | grep libcuda.so"]],
    )


def _compat_is_suspect(ticket: Ticket, host: Host, smi: SmiReading | None) -> bool:
    """An upgrade without a reboot gives 803 and 804 too, but then nvidia-smi fails as well."""
    if ticket.line_with(r"/compat\b|cuda-compat"):
        return True
    if ticket.shows(TWO_VERSIONS):
        return False
    return bool(ticket.shows(ERROR_804) or host.container or (smi and smi.runtime))


@ticket_check(COMPAT_LIBRARY)
def compat(
    ticket: Ticket, host: Host, environment: Environment, smi: SmiReading | None
) -> Verdicts:
    quote = ticket.shows(ERROR_804) or ticket.shows(ERROR_803)
    if quote and _compat_is_suspect(ticket, host, smi):
        yield COMPAT_LIBRARY.reported(
            "A forward-compatibility libcuda loads in place of the driver's own, and cannot work "
            "here.",
            [quote, ticket.line_with(r"/compat\b|cuda-compat")],
            _off_the_path(environment, "compat"),
            Fix("use an image whose CUDA the host's driver supports, or upgrade that driver"),
            reboot(host, ", if the driver was upgraded and nvidia-smi fails too"),
        )


@ticket_check(VERSION_MISMATCH)
def two_versions(ticket: Ticket, host: Host, smi: SmiReading | None) -> Verdicts:
    by_code = "" if _compat_is_suspect(ticket, host, smi) else ticket.shows(ERROR_803)
    if quote := ticket.shows(TWO_VERSIONS) or by_code:
        yield VERSION_MISMATCH.reported(
            "The loaded kernel module and the driver's libraries are different versions.",
            [quote, ticket.line_with(r"NVRM version:")],
            reboot(host, ", which loads the module that was installed with the libraries"),
            Fix(
                "if a reboot changes nothing, remove the driver packages of every version but "
                "one, also from a container's image",
                risk="changes-system",
            ),
        )


@ticket_check(STUB_LIBRARY)
def stub(ticket: Ticket, environment: Environment, failure: Failure) -> Verdicts:
    on_path = _folders(environment, "stubs") or ticket.line_with(r"/stubs/libcuda\.so")
    if quote := ticket.shows(STUB) or (failure.no_device if on_path else ""):
        yield STUB_LIBRARY.reported(
            "A toolkit's stub for linking loads in place of the driver.",
            [quote, ticket.line_with(r"/stubs\b")],
            _off_the_path(environment, "stubs"),
        )


@ticket_check(NOT_LOADED)
def not_loaded(ticket: Ticket, setup: Setup, failure: Failure, smi: SmiReading | None) -> Verdicts:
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
        finding = NOT_LOADED.reported(summary, [quote], *fixes)
        firm = unloaded or "Error" in quote or "Found no" in quote
        if firm and "dlerror" not in quote:
            yield finding
        elif not failure.device_works:
            yield from failure.as_side_note(finding)


@ticket_check(NO_CONTAINER_DEVICE)
def container(ticket: Ticket, host: Host, failure: Failure, smi: SmiReading | None) -> Verdicts:
    rule, inside = NO_CONTAINER_DEVICE, is_contained(ticket, host)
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


@ticket_check(PERMISSION)
def permission(ticket: Ticket, failure: Failure) -> Verdicts:
    closed = ticket.line_with(r"^crw-rw----.* /dev/(?:nvidia\d|kfd)") if failure.no_device else ""
    if quote := ticket.shows(REFUSED) or ticket.line_with(_CLOSED_NODE) or closed:
        yield PERMISSION.reported(
            "This user may not open the device nodes.",
            [quote],
            Fix(
                "join the group that owns them and log in again, or give a container "
                "--group-add; this shows the group",
                [["sh", "-c", "ls -lL /dev/nvidia* /dev/kfd /dev/dri/render* 2>/dev/null; id"]],
            ),
        )


@ticket_check(FABRIC_MANAGER)
def fabric(ticket: Ticket) -> Verdicts:
    if quote := ticket.shows(FABRIC):
        yield FABRIC_MANAGER.reported(
            "CUDA is waiting for the NVSwitch fabric manager, which is not running or not ready.",
            [quote],
            Fix(
                "install nvidia-fabricmanager on the host at exactly the driver's version, and "
                "start it",
                [("sudo", "systemctl", "enable", "--now", "nvidia-fabricmanager")],
                "changes-system",
            ),
            Fix(
                "in a virtual machine whose lspci shows no NVSwitch, have it started on the "
                "hypervisor"
            ),
        )


@ticket_check(INIT_FAILED)
def no_start(ticket: Ticket, host: Host) -> Verdicts:
    if quote := ticket.shows(NO_START):
        steps = [host.as_root("rmmod", "nvidia_uvm"), host.as_root("modprobe", "nvidia_uvm")]
        fix = Fix("load nvidia_uvm afresh", steps, "changes-system")
        if "busy" in quote:
            fix = Fix("see who has the GPU, and its compute mode", [["nvidia-smi"]])
        fixes = [
            fix if host.manages_driver or "busy" in quote else read_the_log(host),
            reboot(host),
        ]
        yield INIT_FAILED.reported("CUDA does not start.", [quote], *fixes, severity="warning")
