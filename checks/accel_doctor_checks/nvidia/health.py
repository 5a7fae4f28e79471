"""A driver that hangs, a GPU that is lost, and faults in the kernel log."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Verdicts, check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import KernelLog, NvidiaStack, XidEvent
from accel_doctor.knowledge.error_codes import nvml_error
from accel_doctor.knowledge.xid import UNLISTED, XIDS, needs_reset
from accel_doctor_checks.common.device_fixes import reboot
from accel_doctor_checks.common.gpu_faults import (
    Allocation,
    is_serious,
    on_another_jobs_gpu,
    use_the_others,
)
from accel_doctor_checks.common.nvidia_evidence import answers
from accel_doctor_checks.common.wording import duration
from accel_doctor_checks.device_rules import LOST, XID

_LOST_CODES = (15, 16)
_TELL_THE_ADMINS = Fix("tell the cluster's admins, and submit the job to another node")


@check(LOST, commands=("run", "ps"))
def lost(
    stack: NvidiaStack,
    host: Host,
    environment: Environment,
    allocation: Allocation,
    log: KernelLog | None,
) -> Verdicts:
    errors = stack.nvml.gpu_errors if stack.nvml else {}
    gone = [gpu for gpu in stack.gpus if gpu.health == "lost"]
    logged = [event.line for event in (log.xids if log else ()) if event.code == 79]
    logged += [line for line in (log.other_lines if log else ()) if "RmInitAdapter failed" in line]
    # A card that failed to start is absent from NVML's list, and only the kernel log can tell.
    # In a container or a scheduler's job, an absent card is more likely someone else's.
    unlisted = []
    sees_all = not host.container and not allocation.shared
    if stack.nvml_init == 0 and all(gpu.bus_id for gpu in stack.gpus) and sees_all:
        listed = {gpu.bus_id for gpu in stack.gpus}
        absent = (card.address for card in stack.kernel.cards if card.address not in listed)
        unlisted = [address for address in absent if address[:-2] in " ".join(logged).lower()]
    if gone and all(gpu in allocation.others for gpu in gone):
        yield on_another_jobs_gpu(LOST, gone)
    elif gone or unlisted or stack.nvml_init in _LOST_CODES:
        names = [gpu.label for gpu in gone] + [f"The GPU at {address}" for address in unlisted]
        yield LOST.error(
            f"{', '.join(names) or 'A GPU'} no longer {'answer' if len(names) > 1 else 'answers'} "
            "the driver.",
            [
                *(f"NVML gives {nvml_error(errors[gpu.number])} for {gpu.label}." for gpu in gone),
                *answers(stack),
                *logged[-3:],
            ],
            *([_TELL_THE_ADMINS] if environment.in_slurm_job else []),
            reboot(host, "; if it happens again, have the card's power and seating checked"),
            *use_the_others(stack, environment),
        )
    elif stack.nvml_init != 0 or (stack.nvml and stack.nvml.stalls):
        yield Outcome.undetermined("NVML did not describe every GPU")


@check(XID)
def xids(stack: NvidiaStack, log: KernelLog, host: Host, allocation: Allocation) -> Verdicts:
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
    yield XID.found(
        "warning" if serious else "info",
        f"The driver logged Xid {event.code} {_when(event)}: {known.meaning}.",
        [f"{_when(logged)}: {logged.line}" for logged in [event, *others[-7:]]],
        Fix(action),
        *([reboot(host, " if jobs still fail")] if serious else []),
    )


def _when(event: XidEvent) -> str:
    return "since the last boot" if event.age_s is None else f"{duration(event.age_s)} ago"
