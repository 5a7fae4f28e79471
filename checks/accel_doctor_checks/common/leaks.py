"""Decides which holders are proven leaks. `reclaim --yes` ends those, so any doubt spares them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from accel_doctor.facts.processes import Process
from accel_doctor_checks.common.leak_evidence import (
    Evidence,
    SharingGroup,
    evidence_of_inheritance,
    sign_of_life,
)
from accel_doctor_checks.common.memory_ledger import Account, Ledger

Families = Mapping[int, list[Process]]  # each pid's process, with its descendants


class Leak(NamedTuple):
    group: SharingGroup
    evidence: Sequence[Evidence]

    @property
    def listed_mib(self) -> dict[Account, int]:
        """What the driver lists for the dead job, on each card where it does."""
        jobs = {found.job for found in self.evidence}
        return {
            account: entry.listed.memory_mib
            for account in self.group.accounts
            for entry in account.entries
            if not entry.alive and entry.listed.pid in jobs and entry.listed.memory_mib
        }

    @property
    def accounts(self) -> list[Account]:
        """A CUDA job opens every card that it sees, so the nodes alone do not say which leaks."""
        held = self.group.accounts
        return list(self.listed_mib or [account for account in held if account.has_gap] or held)


def prove_leaks(
    candidates: list[Process], ledger: Ledger, families: Families
) -> tuple[list[Leak], dict[int, str]]:
    """The proven leaks, and for the pid of each other holder the reason why it is not one."""
    leaks, doubts, listed = [], {}, ledger.listed
    for group in _sharing_groups(candidates, ledger, families):
        evidence = list(evidence_of_inheritance(group))
        if doubt := _doubt(group, evidence, listed):
            doubts.update({holder.pid: doubt for holder in group.holders})
        else:
            leaks.append(Leak(group, evidence))
    for leak in _on_doubtful_cards(leaks):
        leaks.remove(leak)
        doubts.update({holder.pid: "it may be on another card" for holder in leak.group.holders})
    return leaks, doubts


def _sharing_groups(
    candidates: list[Process], ledger: Ledger, families: Families
) -> list[SharingGroup]:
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
        accounts = [a for a in ledger.unexplained if any(map(a.is_held_by, holders))]
        others = (p for p in candidates if p.pid not in family)
        alone = ledger.holders.complete and not any(
            account.is_held_by(other) for other in others for account in accounts
        )
        found.append(SharingGroup(holders, list(family.values()), accounts, alone))
    return found


def _doubt(
    group: SharingGroup, evidence: list[Evidence], listed: Mapping[int, Process]
) -> str | None:
    if running := next((member for member in group.family if member.pid in listed), None):
        return f"it shares the device with job {running.pid}"
    if reason := sign_of_life(group):
        return reason
    if not evidence:
        return "it may have opened the device itself"
    if all(account.lingers for account in group.accounts):
        return "this model keeps pages that no process holds"
    return None


def _on_doubtful_cards(leaks: list[Leak]) -> list[Leak]:
    """Where nodes cannot be matched to cards, orphans on more cards than leak prove nothing."""
    doubtful = [leak for leak in leaks if all(len(a.nodes) > 1 for a in leak.accounts)]
    cards = {account for leak in doubtful for account in leak.accounts}
    nodes = {leak.group.holders[0].nodes for leak in doubtful}
    return doubtful if len(nodes) > len(cards) else []
