"""Describes trainers, workers and the readers of a dataset for a report."""

from __future__ import annotations

import re
from contextlib import suppress

from accel_doctor.api import Json
from accel_doctor.probes import processes, procfs
from accel_doctor.probes.files import names_in
from accel_doctor.probes.loaders.limits import resource_limits
from accel_doctor.probes.loaders.workers import WorkerGroup
from accel_doctor.probes.process_records import record

_FILES_KEPT = 5
_MIB = 1 << 20


def memory_sizes(pid: int) -> Json:
    """Empty when the process is closed to us, and where the kernel shows no PSS."""
    memory = processes.ask(pid, lambda process: process.memory_full_info())
    if memory is None or not getattr(memory, "pss", 0):
        return {}
    # psutil's `shared` counts pages of files. The rest, less USS, is still shared since the fork.
    inherited = max(memory.rss - memory.shared - memory.uss, 0)
    sizes = {"pss_mib": memory.pss, "uss_mib": memory.uss, "shared_mib": inherited}
    return {name: round(size / _MIB, 1) for name, size in sizes.items()}


def member_record(process: procfs.Stat, sizes: Json | None = None) -> Json | None:
    if not (entry := record(process)):
        return None
    entry.update(memory_sizes(process.pid) if sizes is None else sizes)
    if (count := processes.ask(process.pid, lambda found: found.num_fds())) is not None:
        entry["open_files"] = count
    # Anyone may read this file. psutil's rlimit() is denied for another user's process, even to
    # root in a container.
    limits = procfs.read_or_empty(process.pid, "limits")
    if open_files := re.search(rb"open files +(\d+) +(\d+)", limits):
        entry["file_limits"] = [int(open_files[1]), int(open_files[2])]
    return entry


def job_record(group: WorkerGroup, sizes: dict[int, Json] | None = None) -> Json | None:
    """`sizes` are recent readings, which spare the costly walk of each process's pages."""
    trainer, *workers = (
        member_record(process, None if sizes is None else sizes.get(process.pid, {}))
        for process in (group.trainer, *(worker.stat for worker in group.workers))
    )
    kinds = {f"{worker.framework or 'Python'}, {worker.method}" for worker in group.workers}
    return trainer and {
        "trainer": trainer,
        "workers": [worker for worker in workers if worker],
        "kind": "; ".join(sorted(kinds)),
        "room": resource_limits(group.trainer.pid),
    }


def orphan_record(process: procfs.Stat) -> Json | None:
    if not (entry := member_record(process)):
        return None
    with suppress(OSError):
        opened = (path for number, path in procfs.descriptors(process.pid).items() if number > 2)
        data = {path for path in opened if re.match(r"/(?!dev/|proc/|sys/|memfd:)", path)}
        entry["files"] = sorted(data)[:_FILES_KEPT]
    entry["shm_patterns"] = shm_patterns(process.pid)
    return entry


def shm_patterns(pid: int) -> list[str]:
    """A worker names its files in /dev/shm after the pid that it has in its own namespace."""
    own = procfs.inner_id(pid, "NSpid", pid)
    names, prefixes = names_in("/dev/shm"), (f"paddle_{own}_", f"torch_{own}_")
    return [f"{prefix}*" for prefix in prefixes if any(n.startswith(prefix) for n in names)]


def reader_record(process: procfs.Stat, folder: str) -> Json | None:
    """Like `lsof +D`, it counts open files, mapped files and the cwd. Raises OSError."""
    under = folder.rstrip("/") + "/"
    paths = set(procfs.files_under(process.pid, (folder,)))
    if cwd := processes.ask(process.pid, lambda found: found.cwd()):
        paths.add(cwd)
    inside = sorted(path for path in paths if f"{path}/".startswith(under))
    entry = record(process) if inside else None
    return entry and {**entry, "files": inside[:_FILES_KEPT], "open_files": len(inside)}
