"""memory.unaccounted: device memory is in use that no listed process explains."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Finding, Fix, Rule, Verdicts, check
from accel_doctor.facts.host import Host
from accel_doctor.facts.processes import Process, Suspect, Viewer
from accel_doctor_checks.common.device_fixes import read_the_log
from accel_doctor_checks.common.leak_evidence import has_own_context
from accel_doctor_checks.common.memory_ledger import Account, Ledger, blind_spot
from accel_doctor_checks.common.reclaim_fixes import suspect_fix
from accel_doctor_checks.common.unlisted_holders import UnlistedHolders
from accel_doctor_checks.common.wording import size
from accel_doctor_checks.memory._usage import MOST_SHOWN, holder_line, unread_cards, usage_line

RULE = Rule(
    "memory.unaccounted",
    "Device memory is in use that no listed process explains",
    symptom="The vendor's tool shows more memory in use than its processes add up to.",
    cause="In a container it is usually a neighbour's, or a local job that the driver does not "
    "list. Beside a live job or a desktop it is usually theirs. Those cases are only info. "
    "Otherwise a leftover that could not be proven holds it, or a stuck driver does.",
    fix="Look again as root on the host, and ask the suspects' owners. `accel-doctor reclaim --pid "
    "N --yes` ends a suspect that nobody needs.",
    ignore_when="You are in a container, or on a Grace system, where pages stay in use after a "
    "job ends.",
    sources="NVIDIA's nvml.h; NVIDIA/nvidia-docker#1483.",
)
_LOOK_FROM_THE_HOST = Fix(
    "look from the host, where every holder is visible", [["accel-doctor", "ps"]]
)


@check(RULE, ("run", "ps"))
def on_this_machine(
    ledger: Ledger, unlisted: UnlistedHolders, viewer: Viewer, host: Host
) -> Verdicts:
    yield from unread_cards(ledger)
    for account in (a for a in ledger.accounts if a.has_gap and a not in unlisted.leaking):
        suspects = [s for s in unlisted.suspects if account.is_held_by(s.process)]
        # NVML lists neither a job's managed memory nor all of a desktop's.
        in_use = any(entry.alive for entry in account.entries) and not account.dead_pids
        # A live job that the driver leaves out is normal, and inside a container so is a neighbour.
        explained = (
            host.own_pids
            or account.lingers
            or in_use
            or any(_is_a_live_job(suspect.process) for suspect in suspects)
        )
        evidence = [
            f"{account.device.used_mib} MiB are in use, and listed processes hold "
            f"{account.attributed_mib}.",
            *(f"The driver lists pid {pid}, which has ended." for pid in account.dead_pids),
        ]
        if in_use:
            evidence.append("The driver's list leaves out managed memory, and much of a desktop's.")
        evidence += [
            f"Suspect: {holder_line(s.process)}: {s.doubt}." for s in suspects[:MOST_SHOWN]
        ]
        if host.own_pids:
            evidence.append("This is a container: a neighbour's memory looks just like this.")
        yield RULE.found(
            "info" if explained else "warning",
            f"{size(account.unaccounted_mib or 0)} on {account.device.label} belongs to no "
            "process that the driver lists.",
            [*evidence, blind_spot(ledger)],
            *_fixes(ledger, suspects, viewer, host, is_normal=in_use or account.lingers),
        )


def from_a_log(evidence: list[str], account: Account | None, ledger: Ledger | None) -> Finding:
    """`_out_of_memory` decides when this rule applies."""
    suspects = [
        f"Suspect: {process.describe()} has the device open, and is not listed."
        for process in (_pasted_suspects(ledger) if ledger else ())
    ]
    return RULE.reported(
        "Memory is in use that no listed process explains: a dead job's leftovers, or a "
        "neighbouring container.",
        [*evidence, usage_line(account), *suspects[:MOST_SHOWN]],
        _LOOK_FROM_THE_HOST,
    )


def _pasted_suspects(ledger: Ledger) -> list[Process]:
    """The holders that pasted lsof or fuser output names, and the driver does not."""
    listed = {entry.listed.pid for account in ledger.accounts for entry in account.entries}
    return [
        process
        for process in ledger.holders.processes.values()
        if process.pid not in listed and not process.name.startswith(("nvidia-", "Xorg"))
    ]


def _is_a_live_job(process: Process) -> bool:
    return not process.forked or bool(process.parent_is_origin) or has_own_context(process)


def _fixes(
    ledger: Ledger, suspects: list[Suspect], viewer: Viewer, host: Host, is_normal: bool
) -> Iterator[Fix]:
    if suspects:
        pids = ",".join(str(suspect.process.pid) for suspect in suspects)
        step = ["ps", "-o", "pid,user,lstart,stat,time,args", "-p", pids]
        yield Fix("see what the suspects are, and ask their owners before ending any", [step])
        yield from (suspect_fix(suspect.process, viewer) for suspect in suspects[:MOST_SHOWN])
    if not ledger.holders.complete and viewer.uid:
        yield Fix("look again as root", [[*viewer.as_root, "ps"]])
    if host.own_pids:
        yield _LOOK_FROM_THE_HOST
    elif not suspects and not is_normal and (ledger.holders.complete or not viewer.uid):
        yield read_the_log(host, "no process holds the device, so see whether the driver is stuck")
        yield Fix("if the memory stays taken, reset the card or reboot", risk="loses-work")
