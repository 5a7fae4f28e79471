"""Reads processes from /proc. Any of them may vanish, or be closed to us, at any moment."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

_FORKED_NO_EXEC, _KERNEL_THREAD = 0x40, 0x200000
_IDLE_SAMPLE_S = 1.0


class Stat(NamedTuple):
    pid: int
    name: str
    state: str
    ppid: int
    group: int
    forked: bool
    cpu_ticks: int
    started: int
    stack: int  # a fork keeps this address and an exec moves it; 0 when closed to us
    has_reaped: bool  # it has waited for a child; a fork starts with none


def read(pid: int | str, name: str) -> bytes:
    """Raises OSError. Raw descriptors, since this runs several times for every process."""
    descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
    try:
        chunks = []
        while chunk := os.read(descriptor, 65536):
            chunks.append(chunk)
        return b"".join(chunks)
    finally:
        os.close(descriptor)


def read_or_empty(pid: int | str, name: str) -> bytes:
    try:
        return read(pid, name)
    except OSError:
        return b""


def available() -> bool:
    return stat(os.getpid()) is not None


def stat(pid: int) -> Stat | None:
    """None for a process that is gone, a zombie or a kernel thread."""
    head, _, tail = read_or_empty(pid, "stat").rpartition(b") ")  # a name may hold ") " too
    fields = tail.split()
    if len(fields) < 26 or int(fields[6]) & _KERNEL_THREAD:
        return None
    if fields[0] in b"ZX" and int(fields[17]) <= 1:  # a dead leader may still have live threads
        return None
    return Stat(
        pid=pid,
        name=head.partition(b"(")[2].decode(errors="replace"),
        state=fields[0].decode(),
        ppid=int(fields[1]),
        group=int(fields[2]),
        forked=bool(int(fields[6]) & _FORKED_NO_EXEC),
        cpu_ticks=int(fields[11]) + int(fields[12]),
        started=int(fields[19]),
        stack=int(fields[25]),
        has_reaped=int(fields[8]) > 0,
    )


def is_running(pid: int, started: int) -> bool:
    """This very process, and not a later one with its pid."""
    now = stat(pid)
    return now is not None and now.started == started


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def table() -> dict[int, Stat]:
    """Every live process but accel-doctor and its own children."""
    found = map(stat, pids())
    everyone = {process.pid: process for process in found if process}
    ours = descendants(everyone, [os.getpid()]) | {os.getpid()}
    return {pid: process for pid, process in everyone.items() if pid not in ours}


def descendants(processes: Mapping[int, Stat], roots: Iterable[int]) -> set[int]:
    children: dict[int, list[int]] = {}
    for process in processes.values():
        children.setdefault(process.ppid, []).append(process.pid)
    found: set[int] = set()
    waiting = list(roots)
    while waiting:
        young = children.pop(waiting.pop(), [])
        found.update(young)
        waiting += young
    return found


def ancestors(pid: int) -> list[int]:
    line: list[int] = []
    while (process := stat(pid)) and process.ppid and process.ppid not in line:
        line.append(pid := process.ppid)
    return line


def is_hidden(pid: int) -> bool:
    """Whether a pid exists that /proc does not show. Signal 0 only asks."""
    if pid <= 0 or os.path.exists(f"/proc/{pid}"):
        return False
    try:
        os.kill(pid, 0)
    except PermissionError:
        return True
    except (OSError, OverflowError):
        return False
    return True


def hides_other_users() -> bool:
    return os.geteuid() != 0 and not os.path.exists("/proc/1/stat")


def descriptors(pid: int) -> dict[int, str]:
    """What each open descriptor points at. Raises OSError. No target is touched: it may hang."""
    folder = f"/proc/{pid}/fd/"
    targets = {}
    for name in os.listdir(folder):
        try:
            targets[int(name)] = os.readlink(folder + name)
        except FileNotFoundError:
            continue
    return targets


def files_under(pid: int, prefixes: tuple[str, ...]) -> list[str]:
    """The open and the mapped files whose paths start so. Raises OSError."""
    paths = {path for path in descriptors(pid).values() if path.startswith(prefixes)}
    maps = read(pid, "maps")
    for prefix in map(os.fsencode, prefixes):
        for rest in maps.split(b" " + prefix)[1:]:
            paths.add(os.fsdecode(prefix + rest.partition(b"\n")[0]))
    return sorted({path.removesuffix(" (deleted)") for path in paths})


def status(pid: int | str) -> dict[str, str]:
    lines = read_or_empty(pid, "status").decode(errors="replace").split("\n")
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def inner_id(pid: int, field: str, default: int) -> int:
    """NSpid or NSpgid, as the process's own pid namespace has it."""
    return int(status(pid).get(field, str(default)).split()[-1])


def signals(pid: int, field: str) -> set[int]:
    """Those that it catches (SigCgt) or ignores (SigIgn)."""
    mask = int(status(pid).get(field, "0"), 16)
    return {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}


def arguments(pid: int) -> list[str]:
    return read_or_empty(pid, "cmdline").decode(errors="replace").rstrip("\0").split("\0")


def threads(pid: int) -> list[str]:
    try:
        return [f"{pid}/task/{name}" for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def waits_in(task: int | str) -> bytes:
    """The kernel function in which it sleeps. Some kernels give 0 for all of them."""
    return read_or_empty(task, "wchan")


def selects_nothing(task: int | str) -> bool:
    """Whether it sleeps in select() with no descriptors, as time.sleep does before Python 3.11.

    The call's arguments are shown only to those who may trace the process.
    """
    if not waits_in(task).startswith((b"do_select", b"poll_schedule")):
        return False
    return read_or_empty(task, "syscall").split()[1:2] == [b"0x0"]


def has_driver_threads(pid: int) -> bool:
    """A fork has none of its parent's threads, so these mean a CUDA context of its own."""
    return any(read_or_empty(thread, "comm").startswith(b"cuda") for thread in threads(pid))


def age_s(process: Stat) -> float:
    now = time.clock_gettime(time.CLOCK_BOOTTIME)
    return max(round(now - process.started / os.sysconf("SC_CLK_TCK"), 1), 0.0)


def idle_among(pids: Collection[int]) -> set[int]:
    """Those that use no CPU for a second. One wake-up is allowed: a waiting worker polls."""
    if not pids:
        return set()
    waiting_for_us = ancestors(os.getpid())
    before = {pid: _activity(pid) for pid in pids if pid not in waiting_for_us}
    time.sleep(_IDLE_SAMPLE_S)
    return {
        pid
        for pid, earlier in before.items()
        if earlier and (later := _activity(pid)) and later[0] == earlier[0]
        if abs(later[1] - earlier[1]) <= 1
    }


def _activity(pid: int) -> tuple[int, int] | None:
    process = stat(pid)
    if not process or process.state in "RT":  # one that is stopped may be anything but idle
        return None
    counters = (status(thread) for thread in threads(pid))
    switches = sum(
        int(v) for fields in counters for k, v in fields.items() if k.endswith("_switches")
    )
    return process.cpu_ticks, switches


def sizes_mib(text: bytes) -> dict[str, float]:
    """The `Name: 123 kB` lines of meminfo, status or smaps. Repeated names are summed."""
    sizes: dict[str, float] = {}
    for fields in (line.split() for line in text.splitlines() if line.endswith(b" kB")):
        name = fields[0][:-1].decode()
        sizes[name] = sizes.get(name, 0) + int(fields[1]) / 1024
    return sizes


def memory_mib(pid: int) -> dict[str, float]:
    """Empty when closed to us. It walks the page tables: 4 ms for 220 MiB."""
    return sizes_mib(read_or_empty(pid, "smaps_rollup") or read_or_empty(pid, "smaps"))
