"""Whether a holder opened its device itself or inherited it, and from whom."""

from __future__ import annotations

import os
import signal
from collections.abc import Mapping
from functools import cached_property

from accel_doctor.api import Json
from accel_doctor.facts.processes import in_pid_order
from accel_doctor.knowledge.services import TORCH_WORKER
from accel_doctor.probes import processes, procfs
from accel_doctor.probes.files import link_target
from accel_doctor.probes.loaders.workers import is_multiprocessing_child
from accel_doctor.probes.process_records import record
from accel_doctor.probes.sockets import CudaSocket, SocketTables
from accel_doctor.probes.waits import may_wait_for_callers

_SYS_KCMP = {"x86_64": 312, "aarch64": 272, "ppc64le": 354}
_KCMP_FILE = 0


def examine_unlisted(records: dict[int, Json], listed: set[int]) -> None:
    """Add to the records what a verdict on each unlisted holder and its children needs."""
    everyone, tables = procfs.table(), SocketTables()
    holders = [pid for pid, entry in records.items() if entry["nodes"] and pid in everyone]
    origins = _Origins(everyone)
    for pid in holders:
        listeners = tables.listeners_of(pid)
        records[pid]["has_driver_threads"] = processes.has_driver_threads(pid)
        records[pid]["context"] = origins.context(pid, listeners.cuda if listeners else [])

    adopted = {pid for pid in holders if pid not in listed and _is_adopted(records[pid])}
    if not adopted:
        return
    for pid, opening in _openings({pid: records[pid]["nodes"] for pid in holders}).items():
        records[pid]["opening"] = opening
    family = adopted | procfs.descendants(everyone, adopted)
    idle = processes.idle_among(family)
    for pid in sorted(family):
        if not (entry := records.get(pid) or record(everyone[pid])):
            continue
        is_loader_worker = entry["name"] == TORCH_WORKER
        listeners = tables.listeners_of(pid, is_loader_worker or is_multiprocessing_child(pid))
        listens = serves = listeners.accepts_callers if listeners else None
        if listeners and listens:
            serves = may_wait_for_callers(pid, is_loader_worker, listeners.queues)
        records[pid] = {
            **entry,
            "idle": pid in idle,
            "listens": listens,
            "serves": serves,
            "has_driver_threads": processes.has_driver_threads(pid),
            "has_forked": origins.has_forked(pid),
        }


def _is_adopted(entry: Json) -> bool:
    if entry["context"]:
        return bool(entry["forked"] and entry["context"]["state"] == "dead")
    return entry["parent_is_origin"] is False


class _Origins:
    def __init__(self, everyone: Mapping[int, procfs.Stat]) -> None:
        self._everyone = everyone
        self._our_namespace = link_target("/proc/self/ns/pid")

    def context(self, pid: int, sockets: list[CudaSocket]) -> Json | None:
        """Whose CUDA context it holds. If it has several, the one least like a leak is chosen."""
        order = ("own", "alive", "unknown", "dead")
        contexts = (self._context(self._everyone[pid], socket) for socket in sockets)
        return min(contexts, key=lambda found: order.index(found["state"]), default=None)

    def _context(self, holder: procfs.Stat, socket: CudaSocket) -> Json:
        namespace = f"pid:[{socket.namespace}]"
        local = namespace == self._our_namespace
        found = {"socket": socket.inode, "pid": socket.pid, "local": local}
        if link_target(f"/proc/{holder.pid}/ns/pid") != namespace:
            return {**found, "state": "unknown"}
        inner_pid = procfs.inner_id(holder.pid, "NSpid", holder.pid)
        if inner_pid == socket.pid:
            return {**found, "state": "own"}
        for pid in [socket.pid] if local else self._by_inner_pid.get(socket.pid, []):
            same_namespace = link_target(f"/proc/{pid}/ns/pid") in (namespace, None)
            owner = procfs.stat(pid)
            # A process that is younger than the holder has only reused the pid.
            if owner and same_namespace and owner.started <= holder.started:
                return {**found, "pid": pid, "local": True, "state": "alive"}
        if local and procfs.is_hidden(socket.pid):
            return {**found, "state": "unknown"}
        if not local and inner_pid == holder.pid:  # An old kernel does not show inner pids.
            return {**found, "state": "unknown"}
        group = procfs.inner_id(holder.pid, "NSpgid", holder.group)
        left = group != socket.pid and in_pid_order(socket.pid, group, inner_pid)
        return {**found, "state": "dead", "left": left}

    @cached_property
    def _by_inner_pid(self) -> dict[int, list[int]]:
        pids: dict[int, list[int]] = {}
        for pid in self._everyone:
            pids.setdefault(procfs.inner_id(pid, "NSpid", pid), []).append(pid)
        return pids

    def has_forked(self, pid: int) -> bool:
        """Whether it may have had a child that has ended, such as the middle of a double fork."""
        ignores_exits = signal.SIGCHLD in procfs.signals(pid, "SigIgn")
        return self._everyone[pid].has_reaped or ignores_exits or pid in self._parents_of_zombies

    @cached_property
    def _parents_of_zombies(self) -> set[int]:
        others = (pid for pid in processes.pids() if pid not in self._everyone)
        zombies = filter(processes.is_zombie, others)
        parents = (processes.ask(pid, lambda process: process.ppid()) for pid in zombies)
        return set(filter(None, parents))


def _openings(nodes: Mapping[int, list[str]]) -> dict[int, int]:
    """For each holder, the first one with which it shares a single open() of its device.

    Only the kcmp system call tells a shared open() from two separate ones, and psutil lacks it.
    Where it is absent or barred, as by Docker's default profile, no holders are known to share one.
    """
    import ctypes

    kcmp, libc = _SYS_KCMP.get(os.uname().machine, 0), ctypes.CDLL(None)
    if not kcmp:
        return {}
    firsts: dict[tuple[int, str], list[int]] = {}
    openings = {}
    for pid in sorted(nodes):
        try:
            held = [item for item in procfs.descriptors(pid).items() if item[1] in nodes[pid]]
        except OSError:
            continue
        if not held:
            continue
        number, _ = descriptor = min(held)
        for first in firsts.setdefault(descriptor, []):
            arguments = (kcmp, pid, first, _KCMP_FILE, number, number)
            if libc.syscall(*map(ctypes.c_long, arguments)) == 0:
                openings[pid] = first
                break
        else:
            firsts[descriptor].append(pid)
            openings[pid] = pid
    return openings
