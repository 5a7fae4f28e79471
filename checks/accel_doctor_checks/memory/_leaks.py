"""The verdict on each holder that the driver does not list: part of a job, a leak, or a suspect."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from accel_doctor.api import Outcome, parser
from accel_doctor.facts.processes import Leftovers, Process, Suspect
from accel_doctor_checks.common.wording import size
from accel_doctor_checks.memory._ledger import Account, Ledger
from accel_doctor_checks.memory._proof import (
    Evidence,
    Sharers,
    evidence_of_inheritance,
    has_own_context,
    sign_of_life,
)


class Standing(NamedTuple):
    """The verdict on a holder that the driver does not list. A `suspect` may hold the memory."""

    words: str
    leaked: bool = False
    suspect: bool = False


class Leak(NamedTuple):
    sharers: Sharers
    evidence: Sequence[Evidence]

    @property
    def listed_mib(self) -> dict[Account, int]:
        """What the driver lists for the dead job, on each card where it does."""
        jobs = {found.job for found in self.evidence}
        return {
            account: entry.listed.memory_mib
            for account in self.sharers.accounts
            for entry in account.entries
            if not entry.alive and entry.listed.pid in jobs and entry.listed.memory_mib
        }

    @property
    def accounts(self) -> list[Account]:
        """A CUDA job opens every card that it sees, so the nodes alone do not say which leaks."""
        held = self.sharers.accounts
        return list(self.listed_mib or [account for account in held if account.has_gap] or held)


class Standings(NamedTuple):
    of: Mapping[int, Standing]
    leaks: tuple[Leak, ...]
    suspects: tuple[Suspect, ...]

    @property
    def leaking(self) -> list[Account]:
        return list(dict.fromkeys(account for leak in self.leaks for account in leak.accounts))

    @property
    def amount(self) -> str:
        """Exact where the driver lists the dead job. Elsewhere a neighbour may own some of it."""
        total, exact = 0, True
        for account in self.leaking:
            parts = [
                leak.listed_mib.get(account) for leak in self.leaks if account in leak.accounts
            ]
            if all(parts):
                total += sum(filter(None, parts))
            else:
                total += (account.unaccounted_mib or 0) if account.has_gap else account.foreign_mib
                exact = False
        return size(total) if exact else f"Up to {size(total)}"


_OPEN = Standing("has the device open")


@parser()
def standings(ledger: Ledger) -> Standings:
    listed, everyone = ledger.listed, ledger.holders.processes
    families: dict[int, list[Process]] = {}
    for process in everyone.values():
        for pid in (process.pid, *process.ancestors):
            families.setdefault(pid, []).append(process)

    unlisted = [p for p in everyone.values() if p.nodes and p.pid not in listed]
    found = {p.pid: standing for p in unlisted if (standing := _innocent(p, ledger, listed))}
    candidates = [process for process in unlisted if process.pid not in found]
    leaks, doubts = [], {}
    for sharers in _sharing(candidates, ledger, families):
        evidence = list(evidence_of_inheritance(sharers))
        if doubt := _doubt(sharers, evidence, listed):
            doubts.update({holder.pid: doubt for holder in sharers.holders})
        else:
            leaks.append(Leak(sharers, evidence))
    for leak in _on_doubtful_cards(leaks):
        leaks.remove(leak)
        doubts.update({holder.pid: "it may be on another card" for holder in leak.sharers.holders})

    suspects = []
    for process in (process for process in candidates if process.pid in doubts):
        if head := next((pid for pid in reversed(process.ancestors) if pid in doubts), None):
            found[process.pid] = Standing(f"part of job {head}")
            continue
        words = f"not listed, but {doubts[process.pid]}"
        found[process.pid] = Standing(words, suspect=True)
        below = (p for p in families[process.pid] if p is not process and p.pid not in listed)
        suspects.append(
            Suspect(process, words, tuple(p for p in below if p.nodes and not p.service))
        )
    for member in (member for leak in leaks for member in leak.sharers.family):
        found[member.pid] = Standing("leaked: its job has ended", leaked=True)
    return Standings(dict(sorted(found.items())), tuple(leaks), tuple(suspects))


def _innocent(process: Process, ledger: Ledger, listed: Mapping[int, Process]) -> Standing | None:
    context = process.context
    if process.service:
        return Standing("service")
    if context and context.state == "alive":
        return Standing(f"part of job {context.pid}")
    of_a_dead_job = bool(context and context.state == "dead")
    for job in listed.values():
        if process.pid in job.ancestors or (not of_a_dead_job and _started_by(process, job)):
            return Standing(f"part of job {job.pid}")
    held = [account for account in _unexplained(ledger) if account.is_held_by(process)]
    if any(account.has_gap for account in held):
        return None
    # In a container, a job in its own right is most likely one that is listed by its host pid.
    adopted = of_a_dead_job or (process.parent_is_origin is False and not has_own_context(process))
    return None if held and adopted else _OPEN


def _started_by(process: Process, job: Process) -> bool:
    # A helper that a job detached stays in its process group. An earlier run's orphans may share
    # a script's group with the job too, but are older than it.
    detached = process.group == job.group != 0 and process.started >= job.started
    shares = process.opening is not None and process.opening == job.opening
    return job.pid in process.ancestors or detached or shares


def _unexplained(ledger: Ledger) -> list[Account]:
    return [a for a in ledger.accounts if a.has_gap or (a.foreign_mib and not a.unknown)]


def _sharing(
    candidates: list[Process], ledger: Ledger, families: Mapping[int, list[Process]]
) -> list[Sharers]:
    def keys(process: Process) -> list[tuple[str, int]]:
        """A fork that has lost libcuda's socket still shares its opening with the live job."""
        socket = [("socket", process.context.socket)] if process.context else []
        return [*socket, ("opening", process.opening or process.pid)]

    groups: dict[tuple[str, int], list[Process]] = {keys(p)[0]: [] for p in candidates}
    for process in (process for process in ledger.holders.processes.values() if process.nodes):
        for key in groups.keys() & keys(process):
            groups[key].append(process)
    found = []
    for holders in groups.values():
        family = {member.pid: member for holder in holders for member in families[holder.pid]}
        accounts = [a for a in _unexplained(ledger) if any(map(a.is_held_by, holders))]
        others = (p for p in candidates if p.pid not in family)
        alone = ledger.holders.complete and not any(
            account.is_held_by(other) for other in others for account in accounts
        )
        found.append(Sharers(holders, list(family.values()), accounts, alone))
    return found


def _doubt(sharers: Sharers, evidence: list[Evidence], listed: Mapping[int, Process]) -> str | None:
    if running := next((member for member in sharers.family if member.pid in listed), None):
        return f"it shares the device with job {running.pid}"
    if reason := sign_of_life(sharers):
        return reason
    if not evidence:
        return "it may have opened the device itself"
    if all(account.lingers for account in sharers.accounts):
        return "this model keeps pages that no process holds"
    return None


def _on_doubtful_cards(leaks: list[Leak]) -> list[Leak]:
    """Where nodes cannot be matched to cards, orphans on more cards than leak prove nothing."""
    doubtful = [leak for leak in leaks if all(len(a.nodes) > 1 for a in leak.accounts)]
    cards = {account for leak in doubtful for account in leak.accounts}
    nodes = {leak.sharers.holders[0].nodes for leak in doubtful}
    return doubtful if len(nodes) > len(cards) else []


@parser()
def leftovers(ledger: Ledger, standings: Standings) -> Leftovers:
    return proven_leaks(ledger, standings)


@parser()
def unread_devices(ledger: Ledger) -> Leftovers | Outcome:
    """So that `reclaim` can say where it could not look."""
    gaps = [f"{a.device.label}: {a.unknown}" for a in ledger.accounts if a.unknown]
    return Outcome.undetermined("; ".join(gaps)) if gaps else Outcome.not_applicable("")


def proven_leaks(ledger: Ledger, standings: Standings) -> Leftovers:
    leaked = [ledger.holders.processes[pid] for pid, found in standings.of.items() if found.leaked]
    evidence = dict.fromkeys(found.text for leak in standings.leaks for found in leak.evidence)
    cards = ", ".join(account.device.label for account in standings.leaking)
    why = f"These processes inherited {cards} from a job that is dead, and are idle."
    return Leftovers(
        tuple(leaked), " ".join([why, *evidence]), blind_spot(ledger), suspects=standings.suspects
    )


def blind_spot(ledger: Ledger) -> str:
    if ledger.holders.unsupported:
        return "This system does not show who holds a device: only the driver's own list is known."
    if ledger.holders.hidden:
        return "Other users' processes are hidden from you, so finding no holder proves nothing."
    if denied := ledger.holders.denied:
        return (
            f"{denied} process{'es' * (denied > 1)} could not be inspected, so finding no holder "
            "proves nothing."
        )
    return ""
