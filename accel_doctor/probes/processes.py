"""Asks psutil about processes. Any of them may vanish, or be closed to us, at any moment.

psutil is imported on first use: every command loads the probes, but not every one runs them.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    from psutil import Process

T = TypeVar("T")

_IDLE_SAMPLE_S = 1.0
_user_names: dict[int, str] = {}


class _Activity(NamedTuple):
    process: Process  # psutil compares two of these by pid and start time
    cpu_s: float
    context_switches: int


def ask(pid: int, question: Callable[[Process], T]) -> T | None:
    """psutil's answer, or None if the process has gone or may not be read.

    None is never an empty answer, so a caller must not take it for one. On Linux the id of a
    thread serves as a pid too.
    """
    import psutil

    try:
        return question(psutil.Process(pid))
    except (psutil.Error, OSError, NotImplementedError):
        return None


def pids() -> list[int]:
    import psutil

    return psutil.pids()


def ancestors(pid: int) -> list[int]:
    """Nearest first. Under hidepid, psutil's parents() would leave out a parent that is hidden."""
    found: list[int] = []
    while (parent := ask(pid, lambda process: process.ppid())) and parent not in found:
        found.append(parent)
        pid = parent
    return found


def arguments(pid: int) -> list[str]:
    """Empty when unknown. The read can block on a process that is stuck in a driver."""
    return ask(pid, lambda process: process.cmdline()) or []


def have_same_command(first: int, second: int) -> bool:
    return arguments(first) == arguments(second)


def uid(pid: int) -> int | None:
    return ask(pid, lambda process: process.uids().real)


def user_name(pid: int, owner: int) -> str | None:
    """None for a uid without an account. Each uid is looked up once, since LDAP can be slow."""
    if owner not in _user_names and (name := ask(pid, lambda process: process.username())):
        _user_names[owner] = name
    name = _user_names.get(owner)
    return None if name == str(owner) else name


def age_s(pid: int) -> float:
    """For display only: it is exact to a second, and 0 when unknown."""
    created = ask(pid, lambda process: process.create_time())
    return max(round(time.time() - created, 1), 0.0) if created else 0.0


def cpu_s(pid: int) -> float | None:
    times = ask(pid, lambda process: process.cpu_times())
    return None if times is None else times.user + times.system


def is_zombie(pid: int) -> bool:
    """This also holds for a process whose main thread has ended while its other threads run."""
    return ask(pid, lambda process: process.status()) == "zombie"


def thread_ids(pid: int) -> list[int]:
    """Empty when unknown, since every process has a thread."""
    return [thread.id for thread in ask(pid, lambda process: process.threads()) or []]


def has_driver_threads(pid: int) -> bool:
    """A fork has none of its parent's threads, so these prove a CUDA context of its own."""
    names = (ask(thread, lambda task: task.name()) for thread in thread_ids(pid))
    return any(name.startswith("cuda") for name in names if name)


def idle_among(candidates: Collection[int]) -> set[int]:
    """Those that use no CPU for a second. A process that cannot be read is not idle."""
    if not candidates:
        return set()
    waiting_for_us = ancestors(os.getpid())
    before = {pid: _activity(pid) for pid in candidates if pid not in waiting_for_us}
    time.sleep(_IDLE_SAMPLE_S)
    return {pid for pid, earlier in before.items() if _was_idle(earlier, _activity(pid))}


def _was_idle(earlier: _Activity | None, later: _Activity | None) -> bool:
    if not earlier or not later or earlier.process != later.process:
        return False
    # One wake-up is allowed, because a waiting worker polls its queue every few seconds.
    wake_ups = abs(later.context_switches - earlier.context_switches)
    return later.cpu_s == earlier.cpu_s and wake_ups <= 1


def _activity(pid: int) -> _Activity | None:
    """None unless it is asleep. A stopped process uses no CPU, but may be a job that was paused."""
    process, status = ask(pid, lambda found: (found, found.status())) or (None, None)
    if process is None or status in ("running", "stopped", "tracing-stop"):
        return None
    # Linux counts context switches for each thread, and not for the process as a whole.
    counts = [ask(thread, lambda task: sum(task.num_ctx_switches())) for thread in thread_ids(pid)]
    seconds = cpu_s(pid)
    if seconds is None or not counts or None in counts:
        return None
    return _Activity(process, seconds, sum(filter(None, counts)))
