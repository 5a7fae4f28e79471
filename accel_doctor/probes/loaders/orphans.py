"""Which workers with no trainer stay. torch's own notice within five seconds, and end."""

from __future__ import annotations

import re
import signal
import stat
import time
from collections.abc import Sequence
from contextlib import suppress

from accel_doctor.probes import procfs
from accel_doctor.probes.loaders.records import shm_patterns
from accel_doctor.probes.loaders.workers import Worker, ends, is_fork_server
from accel_doctor.probes.sockets import SocketTables

_NOTICE_S, _SHUTDOWN_S, _STEP_S = 6.0, 15.0, 0.25


def survivors(detached: Sequence[Worker]) -> tuple[list[Worker], list[Worker]]:
    """The orphans, and those that may yet be a job in their own right."""
    unnamed = [worker for worker in detached if not worker.named and _is_marked(worker, detached)]
    idle, tables = procfs.idle_among([worker.stat.pid for worker in unnamed]), SocketTables()
    waiting = [w for w in unnamed if w.stat.pid in idle and _waits_for_work(w.stat.pid, tables)]
    fed = _pipes_of_others({worker.stat.pid for worker in waiting}) if waiting else set()
    proven = [w for w in detached if w.named or (w in waiting and not _reads(w.stat.pid) & fed)]
    return _outstay(proven), [worker for worker in detached if worker not in proven]


def _is_marked(worker: Worker, detached: Sequence[Worker]) -> bool:
    """faulthandler and Paddle catch a worker's signals in any process, and SIGILL with them.

    Then it takes another sign of a loader: a sibling, or a batch in /dev/shm.
    """
    pid = worker.stat.pid
    if signal.SIGILL not in procfs.signals(pid, "SigCgt"):
        return True
    family = (worker.stat.group, worker.owner, worker.method)
    siblings = [w for w in detached if (w.stat.group, w.owner, w.method) == family]
    return len(siblings) > 1 or bool(shm_patterns(pid))


def _waits_for_work(pid: int, tables: SocketTables) -> bool:
    """A worker waits on its queues, which are pipes. A timer or an event is a life of its own."""
    if procfs.selects_nothing(pid):  # some kernels give that timer the name of a poll
        return False
    on_a_queue = re.search(rb"poll|pipe_(read|wait)", procfs.waits_in(pid)) or _is_blocked(pid)
    listeners = tables.of(pid, is_worker=True)
    serves = not listeners or listeners.for_peers
    return bool(on_a_queue) and not serves and not procfs.has_driver_threads(pid)


def _is_blocked(pid: int) -> bool:
    return any(b"pipe_write" in procfs.waits_in(thread) for thread in procfs.threads(pid))


def _reads(pid: int) -> set[str]:
    with suppress(OSError):
        return ends(pid, stat.S_IRUSR)
    return set()


def _pipes_of_others(ours: set[int]) -> set[str]:
    """A trainer that daemonised, or that is a sibling, still feeds its workers."""
    pipes: set[str] = set()
    for pid in set(procfs.table()) - ours:
        with suppress(OSError):
            pipes |= set() if is_fork_server(pid) else ends(pid, stat.S_IWUSR)
    return pipes


def _outstay(workers: list[Worker]) -> list[Worker]:
    began, calm = time.monotonic(), 0
    ticks: dict[Worker, int] = {}
    while True:
        alive = {
            worker: now
            for worker in workers
            if (now := procfs.stat(worker.stat.pid)) and now.started == worker.stat.started
        }
        doubtful = {w: now.cpu_ticks for w, now in alive.items() if not _cannot_end(w)}
        elapsed = time.monotonic() - began
        # One that is shutting down uses the CPU, and one that polls has yet to notice.
        polls = any(b"poll" in (at := procfs.waits_in(w.stat.pid)) or len(at) < 2 for w in doubtful)
        calm = calm + 1 if doubtful == ticks and not (polls and elapsed < _NOTICE_S) else 0
        if not doubtful or calm >= 3 or elapsed > _SHUTDOWN_S:
            return list(alive)
        ticks = doubtful
        time.sleep(_STEP_S)


def _cannot_end(worker: Worker) -> bool:
    """Paddle's never look, a fork server's watch the server, and a full pipe blocks the exit."""
    if worker.framework == "paddle" or worker.method == "forkserver":
        return True
    return _is_blocked(worker.stat.pid)
