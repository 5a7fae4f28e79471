"""A driver that cannot be reached: absent, of two versions, replaced, or outside the container."""

from __future__ import annotations

from accel_doctor.api import Fix, Verdicts, sign, ticket_check
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor_checks.device_rules import PERMISSION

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
