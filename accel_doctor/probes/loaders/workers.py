"""Recognises loader workers, and whether each still has its trainer.

A parent pid of 1 does not prove that a worker is an orphan. A worker counts as attached while its
owner can write to a pipe that it reads.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from typing import NamedTuple

from accel_doctor.knowledge.services import TORCH_WORKER
from accel_doctor.probes import processes, procfs

_STANDARD_STREAMS = 3
# SIGBUS, SIGFPE, SIGSEGV and SIGTERM. Before torch 2.5, only the handlers for these distinguish a
# loader's worker from a process of a pool.
_WORKER_HANDLERS = {7, 8, 11, 15}
_LIBRARIES = {"paddle": b"/libpaddle.so", "torch": b"/libtorch_python.so"}


class Worker(NamedTuple):
    """A multiprocessing child. `framework` is None if it does not belong to a loader."""

    stat: procfs.Stat
    owner: int
    method: str
    framework: str | None

    @property
    def named(self) -> bool:
        return self.stat.name == TORCH_WORKER


class WorkerGroup(NamedTuple):
    trainer: procfs.Stat
    workers: list[Worker]


class FoundWorkers(NamedTuple):
    attached: list[WorkerGroup]
    detached: list[Worker]
    unknown: list[int]


def find_workers(pid: int | None = None) -> FoundWorkers:
    """With a pid, only its family is searched, and its children count even without a framework."""
    everyone = procfs.table()
    parents = {process.ppid for process in everyone.values()}
    found = (_as_worker(process, everyone) for process in everyone.values())
    children = {child.stat.pid: child for child in found if child}
    # A child that has multiprocessing children of its own is a rank, and not a worker.
    ranks = {child.owner for child in children.values()}
    workers = [w for w in children.values() if w.named or w.stat.pid not in ranks]
    if pid is not None:
        pid = children[pid].owner if pid in children and children[pid].named else pid
        family = procfs.descendants(everyone, [pid]) | {pid}
        workers = [worker for worker in workers if worker.stat.pid in family]
    groups: dict[int, list[Worker]] = {}
    detached, unknown = [], []
    for worker in (w for w in workers if w.framework or w.owner == pid):
        attached = _is_attached(worker, everyone.get(worker.owner))
        if attached:
            groups.setdefault(worker.owner, []).append(worker)
        elif attached is None:
            unknown.append(worker.stat.pid)
        elif worker.framework and (worker.named or worker.stat.pid not in parents):
            detached.append(worker)
    if pid in everyone and not groups and not detached:
        groups[pid] = []
    return FoundWorkers(
        [WorkerGroup(everyone[owner], members) for owner, members in groups.items()],
        detached,
        unknown,
    )


def _as_worker(process: procfs.Stat, everyone: Mapping[int, procfs.Stat]) -> Worker | None:
    named = process.name == TORCH_WORKER
    if not named and not process.forked and not process.name.startswith(("python", "pt_")):
        return None
    if not named:
        may_be_child = process.forked or "--multiprocessing-fork" in processes.arguments(
            process.pid
        )
        if not may_be_child or not is_multiprocessing_child(process.pid):
            return None
    parent = everyone.get(process.ppid)
    if parent and not parent.forked and is_fork_server(parent.pid):
        owner, method = parent.ppid, "forkserver"
    else:
        owner, method = process.ppid, "fork" if process.forked else "spawn"
    return Worker(process, owner, method, "torch" if named else _framework(process.pid))


def is_fork_server(pid: int) -> bool:
    return "from multiprocessing.forkserver import main" in " ".join(processes.arguments(pid))


def is_multiprocessing_child(pid: int) -> bool:
    """multiprocessing gives each child an extra /dev/null for stdin. A daemon has none."""
    try:
        return "/dev/null" in one_way_files(pid, stat.S_IRUSR, "/dev/null")
    except OSError:
        return False


def _framework(pid: int) -> str | None:
    maps = procfs.maps(pid)
    name = next((name for name, library in _LIBRARIES.items() if library in maps), None)
    return name if procfs.signals(pid, "SigCgt") >= _WORKER_HANDLERS else None


def one_way_files(pid: int, mode: int, kind: str = "pipe:") -> set[str]:
    """What it has open only for reading (S_IRUSR) or only for writing (S_IWUSR). Raises OSError."""
    found = set()
    for number, target in procfs.descriptors(pid).items():
        if number >= _STANDARD_STREAMS and target.startswith(kind):
            try:
                if os.lstat(f"/proc/{pid}/fd/{number}").st_mode & 0o600 == mode:
                    found.add(target)
            except FileNotFoundError:
                continue
    return found


def _is_attached(worker: Worker, owner: procfs.Stat | None) -> bool | None:
    if not owner:  # It is outside this pid namespace, or hidden.
        return None
    if worker.method == "fork" and worker.stat.stack and worker.stat.stack == owner.stack:
        return True
    try:
        # Every worker reads some pipe. gVisor shows no direction, and so proves nothing.
        reading = one_way_files(worker.stat.pid, stat.S_IRUSR)
        return bool(reading & one_way_files(owner.pid, stat.S_IWUSR)) if reading else None
    except PermissionError:
        pass
    except OSError:
        return None
    if worker.stat.forked and processes.have_same_command(worker.stat.pid, owner.pid):
        return True
    # The pipes are closed to us. Only an owner of another user is known to be unrelated.
    users = {
        processes.ask(pid, lambda process: process.uids()) for pid in (worker.stat.pid, owner.pid)
    }
    return None if len(users) == 1 or None in users else False
