"""Memory that has leaked, that nobody explains, or that stands in the user's way."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Fix, Outcome, Verdicts, check
from accel_doctor.facts.devices import Device
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.processes import Process, Suspect, Viewer
from accel_doctor.knowledge.frameworks import TITLES
from accel_doctor_checks.common.device_fixes import read_the_log
from accel_doctor_checks.common.reclaim_fixes import reclaim_fix, suspect_fix
from accel_doctor_checks.common.wording import counted, duration, size
from accel_doctor_checks.memory.leaks import Standings, blind_spot, proven_leaks
from accel_doctor_checks.memory.ledger import Account, Entry, Ledger
from accel_doctor_checks.memory.proof import has_own_context
from accel_doctor_checks.memory.remedies import SHARES_TAKEN, free_card, grow_on_demand
from accel_doctor_checks.memory.rules import HELD_BY_OTHERS, LEAKED, PREALLOCATED, UNACCOUNTED

_NEARLY_FULL = 0.9
_PREALLOCATED_SHARE = 0.7
_SHOWN = 8


def _nearly_full(device: Device) -> bool:
    free, total = device.free_mib, device.total_mib
    return free is not None and total is not None and free < total * (1 - _NEARLY_FULL)


def _about_to_be_used(account: Account, environment: Environment) -> bool:
    chosen = environment.get(account.inventory.mask_variable) is not None
    return account.device.logical is not None and (chosen or account.device.logical == 0)


def _unsure(ledger: Ledger) -> Iterator[Outcome]:
    for account in ledger.accounts:
        if account.unknown:
            yield Outcome.undetermined(f"{account.device.label}: {account.unknown}")


def _line(process: Process) -> str:
    return f"{process.describe()}, started {duration(process.age_s)} ago"


@check(LEAKED, ("run", "ps"))
def leaked(
    ledger: Ledger, standings: Standings, viewer: Viewer, environment: Environment
) -> Verdicts:
    proven = proven_leaks(ledger, standings)
    if not proven.processes:
        yield from _unsure(ledger)
        if standings.suspects or any(account.has_gap for account in ledger.accounts):
            yield Outcome.undetermined(
                "memory is unaccounted for, but no holder is proven to be a leak"
            )
        return
    cards = ", ".join(account.device.label for account in standings.leaking)
    blocks = any(
        _nearly_full(a.device) and _about_to_be_used(a, environment) for a in standings.leaking
    )
    yield LEAKED.found(
        "error" if blocks else "warning",
        f"{standings.amount} on {cards} is held by {counted(len(proven.processes), 'leftover')} "
        "of a job that has ended.",
        [proven.why, *map(_line, proven.processes[:_SHOWN])],
        reclaim_fix(proven.processes, viewer),
    ).about(process.pid for process in proven.processes)


@check(UNACCOUNTED, ("run", "ps"))
def unaccounted(ledger: Ledger, standings: Standings, viewer: Viewer, host: Host) -> Verdicts:
    yield from _unsure(ledger)
    for account in (a for a in ledger.accounts if a.has_gap and a not in standings.leaking):
        suspects = [s for s in standings.suspects if account.is_held_by(s.process)]
        # NVML lists neither a job's managed memory nor all of a desktop's.
        in_use = any(entry.alive for entry in account.entries) and not account.dead_pids
        # A live job that the driver leaves out is normal, and inside a container so is a neighbour.
        explained = (
            host.own_pids
            or account.lingers
            or in_use
            or any(_is_a_live_job(suspect.process) for suspect in suspects)
        )
        yield UNACCOUNTED.found(
            "info" if explained else "warning",
            f"{size(account.unaccounted_mib or 0)} on {account.device.label} belongs to no "
            "process that the driver lists.",
            [
                f"{account.device.used_mib} MiB are in use, and listed processes hold "
                f"{account.attributed_mib}.",
                *(f"The driver lists pid {pid}, which has ended." for pid in account.dead_pids),
                "The driver's list leaves out managed memory, and much of a desktop's."
                if in_use
                else "",
                *(f"Suspect: {_line(s.process)}: {s.doubt}." for s in suspects[:_SHOWN]),
                "This is a container: a neighbour's memory looks just like this."
                if host.own_pids
                else "",
                blind_spot(ledger),
            ],
            *_next_steps(ledger, suspects, viewer, host, in_use or account.lingers),
        )


def _is_a_live_job(process: Process) -> bool:
    return not process.forked or bool(process.parent_is_origin) or has_own_context(process)


def _next_steps(
    ledger: Ledger, suspects: list[Suspect], viewer: Viewer, host: Host, is_normal: bool
) -> Iterator[Fix]:
    if suspects:
        pids = ",".join(str(suspect.process.pid) for suspect in suspects)
        step = ["ps", "-o", "pid,user,lstart,stat,time,args", "-p", pids]
        yield Fix("see what the suspects are, and ask their owners before ending any", [step])
        yield from (suspect_fix(suspect.process, viewer) for suspect in suspects[:_SHOWN])
    if not ledger.holders.complete and viewer.uid:
        yield Fix("look again as root", [[*viewer.as_root, "ps"]])
    if host.own_pids:
        yield Fix("look from the host, where every holder is visible", [["accel-doctor", "ps"]])
    elif not suspects and not is_normal and (ledger.holders.complete or not viewer.uid):
        yield read_the_log(host, "no process holds the device, so see whether the driver is stuck")
        yield Fix("if the memory stays taken, reset the card or reboot", risk="loses-work")


@check(HELD_BY_OTHERS, ("run", "ps"))
def held_by_others(
    ledger: Ledger, standings: Standings, viewer: Viewer, environment: Environment, host: Host
) -> Verdicts:
    wanted = [account for account in ledger.accounts if _about_to_be_used(account, environment)]
    if not wanted:
        yield Outcome.undetermined("no card is known to be the one that a job here would use")
    for account in wanted:
        device = account.device
        if device.free_mib is None:
            yield Outcome.undetermined(f"the memory of {device.label} cannot be read")
        # Memory that is leaked, or that a host cannot explain, has a finding of its own.
        elsewhere = host.own_pids and account.has_gap and account not in standings.leaking
        unlisted = (account.unaccounted_mib or 0) if elsewhere else 0
        if not _nearly_full(device):
            continue
        if 2 * (account.attributed_mib + unlisted) < (device.used_mib or 0):
            if account.unknown:  # as under WDDM, where the holder may well be the user's own job
                yield HELD_BY_OTHERS.info(
                    f"{device.label} has only {size(device.free_mib or 0)} free.",
                    [f"Who holds it is unknown: {account.unknown}."],
                    *free_card(account, ledger, environment),
                )
            continue
        entries = sorted(
            (e for e in account.entries if e.alive), key=lambda e: -(e.listed.memory_mib or 0)
        )
        largest = entries[0].process if entries and account.attributed_mib >= unlisted else None
        # With the largest holder out of sight, a job in here that has the card open may be it.
        owners = [largest] if largest else _unlisted_jobs(account, ledger, standings)
        own = any(
            p.uid == viewer.uid or viewer.examined_pid in (p.pid, *p.ancestors) for p in owners
        )
        holder = f"{largest.user}'s job" if largest else "a job that cannot be named from here"
        yield HELD_BY_OTHERS.found(
            "info" if own else "warning",
            f"{device.label}, which a job here would use, has only {size(device.free_mib or 0)} "
            f"free: {'your own job' if own and largest else holder} holds it.",
            [
                *map(_holding, entries[:_SHOWN]),
                f"{size(unlisted)} belong to no listed process." if unlisted else "",
            ],
            *free_card(account, ledger, environment),
        )


@check(PREALLOCATED, ("run", "ps"))
def preallocated(ledger: Ledger) -> Verdicts:
    for account in ledger.accounts:
        for listed, process, *_ in account.entries:
            held, name = listed.memory_mib or 0, process.framework if process else None
            if (
                process
                and name
                and held > _PREALLOCATED_SHARE * (account.device.total_mib or held * 2)
            ):
                yield PREALLOCATED.info(
                    f"{size(held)} of {account.device.label} belong to a {TITLES[name]} job. It "
                    f"takes {SHARES_TAKEN[name]} of a card when it starts, whatever it needs.",
                    [_line(process)],
                    grow_on_demand(name),
                )


def _unlisted_jobs(account: Account, ledger: Ledger, standings: Standings) -> list[Process]:
    holders = (ledger.holders.processes[pid] for pid in standings.of)
    return [p for p in holders if account.is_held_by(p) and not p.service]


def _holding(entry: Entry) -> str:
    who = (
        _line(entry.process) if entry.process else f"pid {entry.listed.pid}, not visible from here"
    )
    return f"{size(entry.listed.memory_mib or 0)}: {who}"
