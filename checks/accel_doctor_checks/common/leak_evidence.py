"""The evidence for and against holders having inherited their device from a job that is dead.

There are three signs of inheritance. None has been seen on hardware, so no one of them is required,
and each is enough alone. Any sign of life in one holder spares all that share its device, since the
memory is freed only when the last of them ends.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from accel_doctor.facts.processes import Process
from accel_doctor_checks.common.memory_ledger import Account


class SharingGroup(NamedTuple):
    """The holders that have one CUDA context, or one open() of a device, between them."""

    holders: Sequence[Process]
    family: Sequence[Process]  # they and their descendants
    accounts: Sequence[Account]  # the cards that they hold, and that have memory to explain
    alone: bool  # no other process could hold that memory

    @property
    def roots(self) -> list[Process]:
        pids = {holder.pid for holder in self.holders}
        return [holder for holder in self.holders if pids.isdisjoint(holder.ancestors)]


class Evidence(NamedTuple):
    text: str
    job: int | None = None  # the dead pid, where it is one of our pid namespace


def evidence_of_inheritance(group: SharingGroup) -> Iterator[Evidence]:
    roots = group.roots
    context = roots[0].context
    if context and context.state == "dead":
        where = "" if context.local else " in their container"
        yield Evidence(
            f"They have the CUDA socket of pid {context.pid}{where}, which has ended.",
            context.pid if context.local else None,
        )
    for pid in dict.fromkeys(pid for account in group.accounts for pid in account.dead_pids):
        if _are_forks_of(pid, group):
            yield Evidence(f"The driver still lists their job, pid {pid}, which has ended.", pid)
    if _are_siblings(roots):
        yield Evidence(f"{len(roots)} siblings share a device that only their dead parent opened.")


def _are_forks_of(dead: int, group: SharingGroup) -> bool:
    """The driver keeps a dead pid listed while its forks hold the device, but names none."""
    roots = group.roots
    if context := roots[0].context:
        return context.local and context.pid == dead
    if all(root.group == dead for root in roots):
        return True
    # A fork comes after its parent, and stays in a process group that came before.
    return group.alone and all(root.group <= dead < root.pid for root in roots)


def _are_siblings(roots: Sequence[Process]) -> bool:
    """A daemon and the helper that it detached also share a device, but one forked the other."""
    process_groups = {root.group for root in roots}
    return (
        len(roots) > 1
        and len(process_groups) == 1
        and all(root.has_forked is False and root.pid not in process_groups for root in roots)
    )


def sign_of_life(group: SharingGroup) -> str | None:
    """Why they may be a job in their own right, whatever they inherited."""

    def subject(process: Process) -> str:
        return "it" if len(group.family) == 1 else f"pid {process.pid}"

    for root in group.roots:
        if reason := _why_not_an_orphan(root):
            return f"{subject(root)} {reason}"
    for member in group.family:
        if reason := _why_active(member):
            return f"{subject(member)} {reason}"
    return None


def _why_not_an_orphan(root: Process) -> str | None:
    if has_own_context(root):
        return "has a CUDA context of its own"
    if not root.forked:
        return "is a program in its own right"
    if root.context:
        if root.context.state != "dead":
            return "has the CUDA context of a job that may be alive"
        return "left its job's process group, as a daemon does" if root.context.left else None
    if root.parent_is_origin is None:
        return "has an unknown origin"
    return "has a parent that is alive" if root.parent_is_origin else None


def _why_active(member: Process) -> str | None:
    if member.service:
        return "is a service"
    if has_own_context(member):
        return "has a CUDA context of its own"
    if member.listens is not False and member.serves is not False:
        return f"{'listens' if member.listens else 'may listen'} on a socket"
    return None if member.idle else "is not idle"


def has_own_context(process: Process) -> bool:
    return process.has_driver_threads or bool(process.context and process.context.state == "own")
