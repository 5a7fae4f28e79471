"""A driver that cannot be reached: absent, of two versions, replaced, or outside the container."""

from __future__ import annotations

from accel_doctor.api import Fix, Verdicts, sign, ticket_check
from accel_doctor.facts.host import Host
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.vendors import SmiReading
from accel_doctor_checks.common.driver_access import (
    NO_LIBRARY,
    NO_MODULE,
    NOT_PASSED_IN,
    is_contained,
)
from accel_doctor_checks.device_rules import NO_CONTAINER_DEVICE, PERMISSION
from accel_doctor_checks.nvidia.access import container_fixes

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
_CLOSED_NODE = r"/dev/(?:nvidia|kfd|dri/|davinci|xpu).{0,80}Permission denied"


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
