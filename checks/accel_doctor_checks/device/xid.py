"""device.xid: the driver logged a GPU fault."""

from __future__ import annotations

from accel_doctor.api import Fix, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import KernelLog, NvidiaStack, XidEvent
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge.xid import UNLISTED, XIDS, needs_reset
from accel_doctor_checks.common.device_fixes import reboot
from accel_doctor_checks.common.gpu_faults import Allocation, is_serious
from accel_doctor_checks.common.wording import duration

RULE = Rule(
    "device.xid",
    "The driver logged a GPU fault",
    symptom="A job died with an unspecified launch failure, an ECC error or a hang.",
    cause="An Xid is the driver's record of a fault. Some are a job's own bug, and some mean that "
    "the GPU needs a reset. Only the second kind, within a day, is a warning.",
    fix="`accel-doctor explain xid N` gives the action for each code.",
    ignore_when="The GPU was reset since, and works.",
    sources="NVIDIA's Xid catalogue, as carried by leptonai/gpud.",
)
BAD_MEMORY = sign(
    "uncorrectable ECC error encountered",
    "CUDA_ERROR_ECC_UNCORRECTABLE",
    "uncorrectable NVLink error",
)
_JOBS_OWN = (13, 31, 43, 45, 69)


@check(RULE)
def on_this_machine(
    stack: NvidiaStack, log: KernelLog, host: Host, allocation: Allocation
) -> Verdicts:
    ours = [gpu.bus_id for gpu in stack.gpus if gpu not in allocation.others]
    # The log is the host's, and tells of other people's GPUs too.
    unknown = not all(ours) or not (ours or (allocation.shared and stack.nvml_init == 0))
    latest = {
        (event.address, event.code): event
        for event in log.xids
        if unknown or any(str(bus).startswith(event.address) for bus in ours)
    }
    if not latest:
        return
    serious = list(filter(is_serious, latest.values()))
    event = (serious or list(latest.values()))[-1]
    known = XIDS.get(event.code, UNLISTED)
    action = known.action[0].lower() + known.action[1:-1]
    if not serious and needs_reset(event.code, event.line):
        action = f"nothing, if jobs run now; otherwise {action}"
    others = [logged for logged in latest.values() if logged is not event]
    yield RULE.found(
        "warning" if serious else "info",
        f"The driver logged Xid {event.code} {_when(event)}: {known.meaning}.",
        [f"{_when(logged)}: {logged.line}" for logged in [event, *others[-7:]]],
        Fix(action),
        *([reboot(host, " if jobs still fail")] if serious else []),
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host, log: KernelLog) -> Verdicts:
    events = list({event.code: event for event in log.xids}.values())
    serious = [event for event in events if event.code not in _JOBS_OWN]
    if events:
        resets = [event for event in serious if needs_reset(event.code, event.line)]
        event = (resets or serious or events)[0]
        known = XIDS.get(event.code, UNLISTED)
        yield RULE.reported(
            f"The driver logged Xid {event.code}: {known.meaning}.",
            [logged.line for logged in events[:6]],
            Fix(known.action[0].lower() + known.action[1:-1]),
            severity="error" if resets else "warning" if serious else "info",
        )
    elif quote := ticket.shows(BAD_MEMORY):
        fix = reboot(host, ", and have the card examined if it happens again")
        yield RULE.reported("The GPU had a hardware error that it cannot correct.", [quote], fix)


def _when(event: XidEvent) -> str:
    return "since the last boot" if event.age_s is None else f"{duration(event.age_s)} ago"
