"""Reads from /proc what psutil cannot tell about a process. `processes.py` asks for the rest.

Any process may vanish, or be closed to us, at any moment.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from accel_doctor.probes import processes

_FORKED_NO_EXEC, _KERNEL_THREAD = 0x40, 0x200000
# Positions in /proc/PID/stat, counted from the field after the name.
_STATE, _PARENT, _GROUP, _FLAGS, _CHILD_FAULTS = 0, 1, 2, 6, 8
_THREADS, _START_TIME, _STACK = 17, 19, 25


class Stat(NamedTuple):
    """The identity of a process, and the traces that a fork leaves in it.

    psutil has neither the flags nor the stack address. The other fields come from the same read,
    so that all of them describe one process. psutil's start time also moves when the clock is set,
    and its name() may read the command line, which blocks on a process that is stuck in a driver.
    """

    pid: int
    name: str
    ppid: int
    group: int
    forked: bool  # It has not called exec since it was forked.
    started: int  # In clock ticks since boot.
    stack: int  # A fork keeps this address and an exec moves it. It is 0 when closed to us.
    has_reaped: bool  # It has waited for a child of its own.


def read(pid: int | str, name: str) -> bytes:
    """Raises OSError. It avoids open(), which is slow for a file of every process."""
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
    head, _, tail = read_or_empty(pid, "stat").rpartition(b") ")  # A name may hold ") " too.
    fields = tail.split()
    if len(fields) <= _STACK or int(fields[_FLAGS]) & _KERNEL_THREAD:
        return None
    # A process whose main thread has ended looks like a zombie, though its other threads run.
    if fields[_STATE] in b"ZX" and int(fields[_THREADS]) <= 1:
        return None
    return Stat(
        pid=pid,
        name=head.partition(b"(")[2].decode(errors="replace"),
        ppid=int(fields[_PARENT]),
        group=int(fields[_GROUP]),
        forked=bool(int(fields[_FLAGS]) & _FORKED_NO_EXEC),
        started=int(fields[_START_TIME]),
        stack=int(fields[_STACK]),
        has_reaped=int(fields[_CHILD_FAULTS]) > 0,
    )


def is_running(pid: int, started: int) -> bool:
    """Whether this very process still runs. A later one with its pid does not count."""
    now = stat(pid)
    return now is not None and now.started == started


def table() -> dict[int, Stat]:
    """Every live process but accel-doctor and its own children."""
    found = map(stat, processes.pids())
    everyone = {process.pid: process for process in found if process}
    ours = descendants(everyone, [os.getpid()]) | {os.getpid()}
    return {pid: process for pid, process in everyone.items() if pid not in ours}


def descendants(everyone: Mapping[int, Stat], roots: Iterable[int]) -> set[int]:
    """Within one table. psutil's children() reads every process again for each root."""
    children: dict[int, list[int]] = {}
    for process in everyone.values():
        children.setdefault(process.ppid, []).append(process.pid)
    found: set[int] = set()
    waiting = list(roots)
    while waiting:
        next_generation = children.pop(waiting.pop(), [])
        found.update(next_generation)
        waiting += next_generation
    return found


def is_hidden(pid: int) -> bool:
    """Whether a pid exists that /proc does not show. Signal 0 only asks, and sends nothing.

    psutil's pid_exists() says no for such a pid, and a live job would then pass for a dead one.
    """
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
    """What each open descriptor points at. Raises OSError.

    psutil's open_files() leaves out device nodes and pipes. It also calls stat() on each file,
    which hangs on a dead network mount.
    """
    folder = f"/proc/{pid}/fd/"
    targets = {}
    for name in os.listdir(folder):
        try:
            targets[int(name)] = os.readlink(folder + name)
        except FileNotFoundError:
            continue
    return targets


def files_under(pid: int, prefixes: tuple[str, ...]) -> list[str]:
    """The open or mapped files that start with one of the prefixes. Raises OSError."""
    paths = {path for path in descriptors(pid).values() if path.startswith(prefixes)}
    mapped = read(pid, "maps")
    for prefix in map(os.fsencode, prefixes):
        for rest in mapped.split(b" " + prefix)[1:]:
            paths.add(os.fsdecode(prefix + rest.partition(b"\n")[0]))
    return sorted({path.removesuffix(" (deleted)") for path in paths})


def maps(pid: int) -> bytes:
    """Empty when closed to us. psutil's memory_maps() walks every page to add their sizes."""
    return read_or_empty(pid, "maps")


def _status_field(pid: int, field: str, default: str) -> str:
    lines = read_or_empty(pid, "status").decode(errors="replace").split("\n")
    values = (line.partition(":")[2].strip() for line in lines if line.startswith(f"{field}:"))
    return next(values, default)


def inner_id(pid: int, field: str, default: int) -> int:
    """NSpid or NSpgid, as seen in the process's own pid namespace."""
    return int(_status_field(pid, field, str(default)).split()[-1])


def signals(pid: int, field: str) -> set[int]:
    """The signals that it catches (SigCgt) or ignores (SigIgn)."""
    mask = int(_status_field(pid, field, "0"), 16)
    return {bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1}


def thread_folders(pid: int) -> list[str]:
    """The folder of each thread under /proc, which serves as a pid here. Empty when unknown."""
    return [f"{pid}/task/{thread}" for thread in processes.thread_ids(pid)]


def wait_channel(thread: int | str) -> bytes:
    """The kernel function in which a thread sleeps. Some kernels give 0 for every thread."""
    return read_or_empty(thread, "wchan")


def sleeps_in_empty_select(thread: int | str) -> bool:
    """Whether it is in select() with no descriptors, as time.sleep is before Python 3.11.

    The call's arguments are shown only to those who may trace the process.
    """
    if not wait_channel(thread).startswith((b"do_select", b"poll_schedule")):
        return False
    return read_or_empty(thread, "syscall").split()[1:2] == [b"0x0"]


def page_sizes_mib(pid: int) -> dict[str, float]:
    """The sums of smaps, for Pss_Anon and Shared_Dirty, which psutil's memory_full_info() lacks.

    Empty when closed to us. The kernel walks the page tables for it: 4 ms for 220 MiB.
    """
    text = read_or_empty(pid, "smaps_rollup") or read_or_empty(pid, "smaps")
    sizes: dict[str, float] = {}
    for fields in (line.split() for line in text.splitlines() if line.endswith(b" kB")):
        name = fields[0][:-1].decode()
        sizes[name] = sizes.get(name, 0) + int(fields[1]) / 1024
    return sizes
