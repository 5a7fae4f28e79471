"""Which workers stay on after their trainer has ended.

torch's workers normally notice its end within five seconds and exit, so they are given that time.
"""

from __future__ import annotations

import re
import signal
import stat
import time
from collections.abc import Sequence
from contextlib import suppress

from accel_doctor.probes import processes, procfs
from accel_doctor.probes.loaders.records import shm_patterns
from accel_doctor.probes.loaders.workers import Worker, is_fork_server, one_way_files
from accel_doctor.probes.sockets import SocketTables

_NOTICE_S, _SHUTDOWN_S, _STEP_S = 6.0, 15.0, 0.25


def survivors(detached: Sequence[Worker]) -> tuple[list[Worker], list[Worker]]:
    """The proven orphans, and the suspects, each of which may be a job in its own right."""
    unnamed = [
        worker for worker in detached if not worker.named and _looks_like_a_worker(worker, detached)
    ]
    idle, tables = processes.idle_among([worker.stat.pid for worker in unnamed]), SocketTables()
    waiting = [w for w in unnamed if w.stat.pid in idle and _waits_for_work(w.stat.pid, tables)]
    fed = _pipes_written_by_others({worker.stat.pid for worker in waiting}) if waiting else set()
    proven = [
        w for w in detached if w.named or (w in waiting and not _pipes_read_by(w.stat.pid) & fed)
    ]
    return _still_there_after_waiting(proven), [
        worker for worker in detached if worker not in proven
    ]


def _looks_like_a_worker(worker: Worker, detached: Sequence[Worker]) -> bool:
    """Whether a process that has a worker's signal handlers is a loader's worker.

    faulthandler and Paddle install those handlers in any process, along with one for SIGILL.
    Such a process needs another sign of a loader: a sibling, or a batch in /dev/shm.
    """
    pid = worker.stat.pid
    if signal.SIGILL not in procfs.signals(pid, "SigCgt"):
        return True
    family = (worker.stat.group, worker.owner, worker.method)
    siblings = [w for w in detached if (w.stat.group, w.owner, w.method) == family]
    return len(siblings) > 1 or bool(shm_patterns(pid))


def _waits_for_work(pid: int, tables: SocketTables) -> bool:
    """A worker waits on its queues, which are pipes. Any other wait suggests a separate job."""
    if procfs.sleeps_in_empty_select(pid):  # Some kernels name this wait like a poll.
        return False
    on_a_queue = re.search(
        rb"poll|pipe_(read|wait)", procfs.wait_channel(pid)
    ) or _is_blocked_on_a_full_pipe(pid)
    listeners = tables.listeners_of(pid, is_worker=True)
    serves = not listeners or listeners.accepts_callers
    return bool(on_a_queue) and not serves and not processes.has_driver_threads(pid)


def _is_blocked_on_a_full_pipe(pid: int) -> bool:
    return any(
        b"pipe_write" in procfs.wait_channel(thread) for thread in procfs.thread_folders(pid)
    )


def _pipes_read_by(pid: int) -> set[str]:
    with suppress(OSError):
        return one_way_files(pid, stat.S_IRUSR)
    return set()


def _pipes_written_by_others(ours: set[int]) -> set[str]:
    """A trainer that daemonised, or that is a sibling, still feeds its workers."""
    pipes: set[str] = set()
    for pid in set(procfs.table()) - ours:
        with suppress(OSError):
            if not is_fork_server(pid):
                pipes |= one_way_files(pid, stat.S_IWUSR)
    return pipes


def _still_there_after_waiting(workers: list[Worker]) -> list[Worker]:
    began, quiet_steps = time.monotonic(), 0
    cpu_before: dict[Worker, float | None] = {}
    while True:
        alive = [w for w in workers if procfs.is_running(w.stat.pid, w.stat.started)]
        cpu_now = {w: processes.cpu_s(w.stat.pid) for w in alive if not _cannot_end(w)}
        elapsed = time.monotonic() - began
        # A worker that is shutting down uses the CPU, and one that polls has yet to notice.
        may_notice = elapsed < _NOTICE_S and any(_may_be_polling(w.stat.pid) for w in cpu_now)
        quiet_steps = quiet_steps + 1 if cpu_now == cpu_before and not may_notice else 0
        if not cpu_now or quiet_steps >= 3 or elapsed > _SHUTDOWN_S:
            return alive
        cpu_before = cpu_now
        time.sleep(_STEP_S)


def _may_be_polling(pid: int) -> bool:
    channel = procfs.wait_channel(pid)
    return b"poll" in channel or channel in (b"", b"0")


def _cannot_end(worker: Worker) -> bool:
    """Whether waiting for this worker to exit is pointless.

    Paddle's workers never check on their trainer, and those of a fork server check on the server
    instead. A worker that is writing to a full pipe cannot finish its exit.
    """
    if worker.framework == "paddle" or worker.method == "forkserver":
        return True
    return _is_blocked_on_a_full_pipe(worker.stat.pid)
