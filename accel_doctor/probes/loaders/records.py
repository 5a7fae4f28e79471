"""Describes trainers, workers and the readers of a dataset for a report."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from accel_doctor.api import Json
from accel_doctor.probes import procfs
from accel_doctor.probes.files import names_in
from accel_doctor.probes.loaders.limits import room_of
from accel_doctor.probes.loaders.workers import Crew
from accel_doctor.probes.process_records import record

_FILES_KEPT = 5


def member_record(process: procfs.Stat, sizes: dict[str, float] | None = None) -> Json | None:
    if not (entry := record(process)):
        return None
    if sizes := procfs.memory_mib(process.pid) if sizes is None else sizes:
        entry["pss_mib"] = round(sizes["Pss"], 1)
        entry["uss_mib"] = round(sizes["Private_Clean"] + sizes["Private_Dirty"], 1)
        entry["shared_mib"] = round(sizes["Shared_Dirty"], 1)
    with suppress(OSError):
        entry["open_files"] = len(os.listdir(f"/proc/{process.pid}/fd"))
    if most := re.search(rb"open files +(\d+) +(\d+)", procfs.read_or_empty(process.pid, "limits")):
        entry["file_limits"] = [int(most[1]), int(most[2])]
    return entry


def job_record(crew: Crew, sizes: dict[int, dict[str, float]] | None = None) -> Json | None:
    """`sizes` are recent readings, which spare the costly walk of each process's pages."""
    trainer, *workers = (
        member_record(process, None if sizes is None else sizes.get(process.pid, {}))
        for process in (crew.trainer, *(worker.stat for worker in crew.workers))
    )
    kinds = {f"{worker.framework or 'Python'}, {worker.method}" for worker in crew.workers}
    return trainer and {
        "trainer": trainer,
        "workers": [worker for worker in workers if worker],
        "kind": "; ".join(sorted(kinds)),
        "room": room_of(crew.trainer.pid),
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
    """A worker's files in /dev/shm are named by the pid that it knows itself by."""
    own = procfs.inner_id(pid, "NSpid", pid)
    names, prefixes = names_in("/dev/shm"), (f"paddle_{own}_", f"torch_{own}_")
    return [f"{prefix}*" for prefix in prefixes if any(n.startswith(prefix) for n in names)]


def reader_record(process: procfs.Stat, folder: str) -> Json | None:
    """As `lsof +D`: open or mapped files, and the working directory. Raises OSError."""
    under = folder.rstrip("/") + "/"
    paths = {*procfs.files_under(process.pid, (folder,)), os.readlink(f"/proc/{process.pid}/cwd")}
    inside = sorted(path for path in paths if f"{path}/".startswith(under))
    entry = record(process) if inside else None
    return entry and {**entry, "files": inside[:_FILES_KEPT], "open_files": len(inside)}
