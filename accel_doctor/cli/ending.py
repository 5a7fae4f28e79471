"""Ends processes: the only code in accel-doctor that changes anything it did not start."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Sequence
from typing import Literal

from accel_doctor.facts.processes import Process
from accel_doctor.probes import procfs

Fate = Literal["terminated", "killed", "gone", "denied", "unkillable"]


def end_processes(processes: Sequence[Process], grace_s: float) -> dict[int, Fate]:
    """Send SIGTERM, wait, and send SIGKILL to the processes that are left."""
    fates: dict[int, Fate] = {}
    remaining = list(processes)
    rounds: list[tuple[int, Fate]] = [(signal.SIGTERM, "terminated"), (signal.SIGKILL, "killed")]
    for number, fate in rounds:
        for process in remaining:
            try:
                sent = send(process, number)
                fates[process.pid] = fate if sent else fates.get(process.pid, "gone")
            except PermissionError:
                fates[process.pid] = "denied"
        remaining = _wait_for_exits([p for p in remaining if fates[p.pid] == fate], grace_s)
    return {**fates, **{process.pid: "unkillable" for process in remaining}}


def send(process: Process, number: int) -> bool:
    """Signal this very process, never a later one with its pid. False if it has gone.

    psutil's send_signal() checks the pid and then calls kill(), so the pid can be reused between
    the two. A pidfd stays bound to its process.
    """
    try:
        # The handle is taken first and the identity checked after, which leaves no window.
        handle = os.pidfd_open(process.pid)
    except ProcessLookupError:
        return False
    except (AttributeError, OSError):  # before Linux 5.3, or behind a seccomp filter
        handle = None
    try:
        if not _is_running(process):
            return False
        if handle is None:
            os.kill(process.pid, number)
        else:
            signal.pidfd_send_signal(handle, number)
    except ProcessLookupError:
        return False
    finally:
        if handle is not None:
            os.close(handle)
    return True


def _is_running(process: Process) -> bool:
    return procfs.is_running(process.pid, process.started)


def _wait_for_exits(processes: list[Process], seconds: float) -> list[Process]:
    """Returns those that still run when the time is up."""
    deadline = time.monotonic() + seconds
    while (processes := list(filter(_is_running, processes))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return processes
