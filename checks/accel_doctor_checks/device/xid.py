"""device.xid: the driver logged a GPU fault."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from accel_doctor.api import (
    Finding,
    Fix,
    Outcome,
    Rule,
    Severity,
    Verdicts,
    check,
    parser,
    sign,
    ticket_check,
)
from accel_doctor.facts.host import Host
from accel_doctor.facts.jobs import JobRun
from accel_doctor.facts.nvidia import KernelLog, NvidiaStack, PastedKernelLog, Visibility, XidEvent
from accel_doctor.facts.story import Story
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge.xid import UNLISTED, XIDS, needs_reset
from accel_doctor_checks.common.card_faults import Fault
from accel_doctor_checks.common.cards import Cards
from accel_doctor_checks.common.device_fixes import reboot
from accel_doctor_checks.common.gpu_faults import Allocation, is_serious, ranked
from accel_doctor_checks.common.wording import duration
from accel_doctor_checks.device import ecc, nvlink

RULE = Rule(
    "device.xid",
    "The driver logged a GPU fault",
    symptom="A job died with an unspecified launch failure, an ECC error or a hang.",
    cause="An Xid is the driver's record of a fault. Some are a job's own bug, and some mean that "
    "the GPU needs a reset. The second kind is a warning, unless it is known to be more than a "
    "day old, and every other Xid is info. It is an error where a log shows that a job "
    "failed because of it, or where it came during a job of `run -- COMMAND` that failed in CUDA. "
    "One about memory or NVLink follows from device.ecc or device.nvlink while that fault stands.",
    fix="`accel-doctor explain xid N` gives the action for each code.",
    ignore_when="The GPU was reset since, and works.",
    sources="NVIDIA's Xid catalogue, as carried by leptonai/gpud.",
)
CUDA_FAILED = sign("CUDA error", "CUDA unknown error", "CUDA driver initialization failed")
_OF_A_GPU = r"(?i)cud[an]|cublas|nccl|collective operation timeout"


class NewFault(NamedTuple):
    """A GPU of the job had a serious fault while it ran, and the job then failed in CUDA."""

    finding: Finding
    event: XidEvent


@parser()
def new_fault(
    run: JobRun,
    story: Story,
    stack: NvidiaStack,
    visibility: Visibility | None,
    allocation: Allocation,
    host: Host,
    cards: Cards | None,
) -> NewFault | Outcome:
    events = on_this_jobs_gpus(run.xids or (), stack, allocation)
    named = [item.gpu for item in visibility.items] if visibility and visibility.mask else []
    if named and all(named):
        hidden = [gpu.bus_id for gpu in stack.gpus if gpu.bus_id and gpu not in named]
        events = [e for e in events if not any(bus.startswith(e.address) for bus in hidden)]
    serious = ranked([event for event in events if is_serious(event)])
    could_follow = story.how == "crashed" or re.search(_OF_A_GPU, " ".join(story.chain))
    if not serious or story.is_the_programs or not could_follow:
        return Outcome.not_applicable("no fault of the job's GPUs explains its end")
    return NewFault(
        RULE.reported(
            summary(serious[0], cards, "while the job ran"),
            [story.line, *(event.line for event in serious)],
            *fixes(serious[0], host),
        ),
        serious[0],
    )


@check(RULE)
def on_this_machine(
    stack: NvidiaStack,
    log: KernelLog,
    host: Host,
    allocation: Allocation,
    new: NewFault | None,
    cards: Cards | None,
    faults: list[Fault] | None,
) -> Verdicts:
    if not new and (events := ranked(on_this_jobs_gpus(log.xids, stack, allocation))):
        worst = events[0]
        evidence = [f"{when(event)}: {event.line}" for event in events]
        text = summary(worst, cards, when(worst))
        yield placed(
            RULE.found(severity(worst), text, evidence, *fixes(worst, host)), worst, faults
        )


@ticket_check(RULE)
def in_a_log(
    ticket: Ticket,
    host: Host,
    pasted: PastedKernelLog,
    new: NewFault | None,
    cards: Cards | None,
    faults: list[Fault] | None,
) -> Verdicts:
    if new:
        yield placed(new.finding, new.event, faults)
    elif events := ranked(pasted.log.xids):
        worst = events[0]
        job_error = ticket.shows(ecc.MESSAGES) or ticket.shows(nvlink.MESSAGES)
        if is_serious(worst):
            job_error = job_error or ticket.shows(CUDA_FAILED)
        finding = RULE.reported(
            summary(worst, cards),
            [job_error, *(event.line for event in events)],
            *fixes(worst, host),
            severity=severity(worst, job_failed=bool(job_error)),
        )
        yield placed(finding, worst, faults)


def placed(finding: Finding, event: XidEvent, faults: Sequence[Fault] | None) -> Finding:
    """Beneath the rule that says more about this event, if there is one."""
    fault = next((fault for fault in faults or () if event in fault.explains), None)
    if fault and fault.card.hidden and not finding.reported:
        return finding._replace(severity="info")
    return finding._replace(caused_by=fault.kind.rule.id) if fault else finding


def severity(event: XidEvent, job_failed: bool = False) -> Severity:
    """An Xid alone is never an error: it is history, and the GPU may have been reset since."""
    if job_failed:
        return "error"
    return "warning" if is_serious(event) else "info"


def summary(event: XidEvent, cards: Cards | None, time: str = "") -> str:
    logged = f"Xid {event.code}, {time}" if time else f"Xid {event.code}"
    card = next((c for c in (cards.all if cards else ()) if event in c.xids and c.inventory), None)
    subject = f"For {card.name}, the driver" if card else "The driver"
    return f"{subject} logged {logged}: {XIDS.get(event.code, UNLISTED).meaning}."


def fixes(event: XidEvent, host: Host) -> list[Fix]:
    sentence = XIDS.get(event.code, UNLISTED).action
    action = sentence[0].lower() + sentence[1:].removesuffix(".")
    if is_serious(event):
        return [Fix(action), reboot(host, " if jobs still fail")]
    if needs_reset(event.code, event.line):
        return [Fix(f"nothing, if jobs run now; otherwise {action}")]
    return [Fix(action)]


def on_this_jobs_gpus(
    events: Sequence[XidEvent], stack: NvidiaStack, allocation: Allocation
) -> Sequence[XidEvent]:
    """The kernel log is the host's, and covers other people's GPUs too."""
    buses = [gpu.bus_id or "" for gpu in stack.gpus if gpu not in allocation.others]
    allocated_none = allocation.shared and stack.nvml_init == 0
    if not all(buses) or not (buses or allocated_none):  # It is unknown which GPUs are this job's.
        return events
    return [event for event in events if any(bus.startswith(event.address) for bus in buses)]


def when(event: XidEvent) -> str:
    return "since the last boot" if event.age_s is None else f"{duration(event.age_s)} ago"
