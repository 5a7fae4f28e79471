"""The status of each holder that the driver does not list: part of a job, a leak, or a suspect."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from accel_doctor.api import parser
from accel_doctor.facts.processes import Process, Suspect
from accel_doctor_checks.common.leak_evidence import has_own_context
from accel_doctor_checks.common.leaks import Leak, prove_leaks
from accel_doctor_checks.common.memory_ledger import Account, Ledger


class HolderStatus(NamedTuple):
    """A `suspect` may hold the unexplained memory, but is not proven to be a leak."""

    description: str
    leaked: bool = False
    suspect: bool = False


class UnlistedHolders(NamedTuple):
    statuses: Mapping[int, HolderStatus]  # by pid
    leaks: tuple[Leak, ...]
    suspects: tuple[Suspect, ...]

    @property
    def leaking(self) -> list[Account]:
        """The cards whose memory the leaks hold."""
        return list(dict.fromkeys(account for leak in self.leaks for account in leak.accounts))


@parser()
def unlisted_holders(ledger: Ledger) -> UnlistedHolders:
    listed, everyone = ledger.listed, ledger.holders.processes
    families: dict[int, list[Process]] = {}
    for process in everyone.values():
        for pid in (process.pid, *process.ancestors):
            families.setdefault(pid, []).append(process)

    unlisted = [p for p in everyone.values() if p.nodes and p.pid not in listed]
    statuses = {p.pid: status for p in unlisted if (status := _if_harmless(p, ledger, listed))}
    candidates = [process for process in unlisted if process.pid not in statuses]
    leaks, doubts = prove_leaks(candidates, ledger, families)

    suspects = []
    for process in (process for process in candidates if process.pid in doubts):
        if head := next((pid for pid in reversed(process.ancestors) if pid in doubts), None):
            statuses[process.pid] = HolderStatus(f"part of job {head}")
            continue
        description = f"not listed, but {doubts[process.pid]}"
        statuses[process.pid] = HolderStatus(description, suspect=True)
        below = (p for p in families[process.pid] if p is not process and p.pid not in listed)
        suspects.append(
            Suspect(process, description, tuple(p for p in below if p.nodes and not p.service))
        )
    for member in (member for leak in leaks for member in leak.group.family):
        statuses[member.pid] = HolderStatus("leaked: its job has ended", leaked=True)
    return UnlistedHolders(dict(sorted(statuses.items())), tuple(leaks), tuple(suspects))


def _if_harmless(
    process: Process, ledger: Ledger, listed: Mapping[int, Process]
) -> HolderStatus | None:
    """The status of a holder that cannot be a leak, or None for one that has to be examined."""
    context = process.context
    if process.service:
        return HolderStatus("service")
    if context and context.state == "alive":
        return HolderStatus(f"part of job {context.pid}")
    of_a_dead_job = bool(context and context.state == "dead")
    for job in listed.values():
        if process.pid in job.ancestors or (not of_a_dead_job and _started_by(process, job)):
            return HolderStatus(f"part of job {job.pid}")
    held = [account for account in ledger.unexplained if account.is_held_by(process)]
    if any(account.has_gap for account in held):
        return None
    # In a container, a job in its own right is most likely one that is listed by its host pid.
    adopted = of_a_dead_job or (process.parent_is_origin is False and not has_own_context(process))
    return None if held and adopted else HolderStatus("has the device open")


def _started_by(process: Process, job: Process) -> bool:
    # A helper that a job detached stays in its process group. An earlier run's orphans may share
    # a script's group with the job too, but are older than it.
    detached = process.group == job.group != 0 and process.started >= job.started
    shares = process.opening is not None and process.opening == job.opening
    return job.pid in process.ancestors or detached or shares
