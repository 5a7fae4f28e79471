"""What bounds one process: its cgroups, the host's memory, its /dev/shm and its CPUs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from accel_doctor.api import Json
from accel_doctor.probes import procfs
from accel_doctor.probes.files import read_text

_MIB = 1 << 20
# For a /dev/shm with no limit, Linux gives a size of 0, and gVisor one of 8 billion GiB.
_NO_SHM_LIMIT_MIB = 1 << 30
_FILES = {
    1: ("memory.limit_in_bytes", "memory.usage_in_bytes", "memory.oom_control"),
    2: ("memory.max", "memory.current", "memory.events"),
}


def room_of(pid: int | str) -> Json:
    version, folders = cgroup_of(pid, "memory")
    host = procfs.sizes_mib(procfs.read_or_empty(".", "meminfo"))
    total = host.get("MemTotal", 0)
    bounds = [b for b in _cgroup_bounds(version, folders) if b["limit_mib"] < total or not total]
    if "MemAvailable" in host:
        bounds.append(_bound("host", total, total - host["MemAvailable"], 0))
    kills = oom_kills(oom_counter(pid))
    return {"bounds": bounds, "shm": _shm(pid), "cpus": _cpus(pid), "oom_kills": kills}


def cgroup_of(pid: int | str, controller: str) -> tuple[int, list[str]]:
    """The version, and the folders from the process's own cgroup up to the topmost in sight."""
    lines = os.fsdecode(procfs.read_or_empty(pid, "cgroup")).splitlines()
    paths = {
        name: line.split(":", 2)[2] for line in lines for name in line.split(":")[1].split(",")
    }
    # A hybrid host has the v2 line too, but no controller behind it.
    version, path = (1, paths[controller]) if controller in paths else (2, paths.get("", "/"))
    for line in os.fsdecode(procfs.read_or_empty("self", "mountinfo")).splitlines()[::-1]:
        (_, _, _, root, point, *_), (kind, *_, flags) = (
            part.split() for part in line.split(" - ", 1)
        )
        fits = (
            kind == "cgroup2"
            if version == 2
            else kind == "cgroup" and controller in flags.split(",")
        )
        if fits and f"{path}/".startswith(root.rstrip("/") + "/") and "/.." not in path:
            names = [name for name in path[len(root) :].split("/") if name]
            return version, ["/".join([point, *names[:n]]) for n in range(len(names), -1, -1)]
    return version, []


def _counters(path: str) -> dict[str, int]:
    return {name: int(value) for name, value in re.findall(r"(?m)^(\w+) (\d+)$", read_text(path))}


def _bound(source: str, limit_mib: float, used_mib: float, scope: int) -> Json:
    sizes = {"limit_mib": round(limit_mib, 1), "used_mib": round(max(used_mib, 0), 1)}
    return {"source": source, **sizes, "scope": scope}


def _cgroup_bounds(version: int, folders: list[str]) -> Iterator[Json]:
    for folder in folders:
        limit, usage = (read_text(f"{folder}/{name}") for name in _FILES[version][:2])
        counters = _counters(f"{folder}/memory.stat") if limit.isdigit() else {}
        if counters and usage.isdigit():
            # This names a limit further up than a container can see.
            least = min(int(limit), counters.get("hierarchical_memory_limit", int(limit)))
            # Not `cache`: that includes /dev/shm, which cannot be dropped.
            names = ("total_" * (version == 1) + name for name in ("active_file", "inactive_file"))
            used = int(usage) - sum(counters.get(name, 0) for name in names)
            yield _bound(f"cgroup v{version}", least / _MIB, used / _MIB, os.stat(folder).st_ino)


def oom_counter(pid: int | str) -> str:
    """The nearest file that counts a kill of this process."""
    version, folders = cgroup_of(pid, "memory")
    paths = (f"{folder}/{_FILES[version][2]}" for folder in folders)
    return next((path for path in paths if oom_kills(path) is not None), "/proc/vmstat")


def oom_kills(counter: str) -> int | None:
    return _counters(counter).get("oom_kill")


def _shm(pid: int | str) -> Json | None:
    """torch unlinks its batches, so only the file system's own figures show them."""
    try:
        same = pid == "self" or procfs.read(pid, "mountinfo") == procfs.read("self", "mountinfo")
        space = os.statvfs("/dev/shm" if same else f"/proc/{pid}/root/dev/shm")
    except OSError:
        return None
    total, free = (round(n * space.f_frsize / _MIB, 1) for n in (space.f_blocks, space.f_bavail))
    return {"total_mib": total, "free_mib": free} if 0 < total < _NO_SHM_LIMIT_MIB else None


def _cpus(pid: int | str) -> int | None:
    try:
        counts = [len(os.sched_getaffinity(pid if isinstance(pid, int) else 0))]
    except OSError:
        return None
    for folder in cgroup_of(pid, "cpu")[1]:
        names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
        quota = " ".join(read_text(f"{folder}/{name}") for name in names).split()
        if len(quota) == 2 and all(map(str.isdigit, quota)):
            counts.append(-(-int(quota[0]) // int(quota[1])))
    return min(counts)
