"""A GPU that has dropped out, a driver that hangs, and faults in a pasted kernel log."""

from __future__ import annotations

from accel_doctor.api import Fix, Verdicts, sign, ticket_check
from accel_doctor.facts.devices import Inventory
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import KernelLog
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge.xid import UNLISTED, XIDS, needs_reset
from accel_doctor_checks.common.device_fixes import reboot
from accel_doctor_checks.device_rules import LOST, XID

GONE = sign(
    "fallen off the bus",
    "GPU is lost",
    "NVMLError_GpuIsLost",
    "Unable to determine the device handle for",
    "GPU requires reset",
    "RmInitAdapter failed",
    "NVIDIA Corporation … (rev ff)",
)
BAD_MEMORY = sign(
    "uncorrectable ECC error encountered",
    "CUDA_ERROR_ECC_UNCORRECTABLE",
    "uncorrectable NVLink error",
)
_FALLEN_OFF = 79
_JOBS_OWN = (13, 31, 43, 45, 69)


@ticket_check(LOST)
def lost(
    ticket: Ticket, host: Host, log: KernelLog, inventories: list[Inventory] | None
) -> Verdicts:
    devices = (device for inventory in inventories or () for device in inventory.devices)
    quotes = [ticket.shows(GONE), *(e.line for e in log.xids[-3:] if e.code == _FALLEN_OFF)]
    quotes += [
        f"The table shows {d.label} in an error state." for d in devices if d.health == "lost"
    ]
    if any(quotes):
        fix = reboot(host, "; if it happens again, have the card's power and seating checked")
        yield LOST.reported("A device no longer answers the driver.", quotes, fix)


@ticket_check(XID)
def xids(ticket: Ticket, host: Host, log: KernelLog) -> Verdicts:
    events = list({event.code: event for event in log.xids}.values())
    serious = [event for event in events if event.code not in _JOBS_OWN]
    if events:
        resets = [event for event in serious if needs_reset(event.code, event.line)]
        event = (resets or serious or events)[0]
        known = XIDS.get(event.code, UNLISTED)
        yield XID.reported(
            f"The driver logged Xid {event.code}: {known.meaning}.",
            [logged.line for logged in events[:6]],
            Fix(known.action[0].lower() + known.action[1:-1]),
            severity="error" if resets else "warning" if serious else "info",
        )
    elif quote := ticket.shows(BAD_MEMORY):
        fix = reboot(host, ", and have the card examined if it happens again")
        yield XID.reported("The GPU had a hardware error that it cannot correct.", [quote], fix)
