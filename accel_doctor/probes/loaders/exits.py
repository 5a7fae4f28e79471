"""Learns how processes end that are not our children, which psutil's wait() cannot tell.

A worker that dies and one whose epoch is over differ only in their exit status, which is gone once
the parent has collected it.
"""

from __future__ import annotations

import fcntl
import os
import select
import struct
from contextlib import suppress

from accel_doctor.probes import procfs

_PIDFD_GET_INFO, _INFO_EXIT = 0xC040FF0B, 1 << 3  # Linux 6.15
_PIDFD_INFO = struct.Struct("Q52xi")
_EXIT_CODE_FIELD = 49


class Exits:
    def __init__(self) -> None:
        self._followed: dict[int, tuple[procfs.Stat, int | None]] = {}
        self._poll = select.poll()

    def follow(self, process: procfs.Stat) -> None:
        handle = None
        with suppress(AttributeError, OSError):  # Linux has pidfds from 5.3 on.
            handle = os.pidfd_open(process.pid)
            self._poll.register(handle, select.POLLIN)
        self._followed[process.pid] = process, handle

    def wait(self, seconds: float) -> dict[int, int | None]:
        """Sleep until one ends or the time is up. Gives each ended pid's status, where known."""
        ready = {handle for handle, _ in self._poll.poll(max(seconds, 0) * 1000)}
        ended = {
            pid: _status(pid, handle)
            for pid, (process, handle) in self._followed.items()
            if handle in ready or (handle is None and not procfs.is_running(pid, process.started))
        }
        for pid in ended:
            self._forget(pid)
        return ended

    def close(self) -> None:
        for pid in list(self._followed):
            self._forget(pid)

    def _forget(self, pid: int) -> None:
        if (handle := self._followed.pop(pid)[1]) is not None:
            self._poll.unregister(handle)
            os.close(handle)


def _status(pid: int, handle: int | None) -> int | None:
    fields = procfs.read_or_empty(pid, "stat").rpartition(b") ")[2].split()
    if len(fields) > _EXIT_CODE_FIELD and fields[0] == b"Z":
        return int(fields[_EXIT_CODE_FIELD])
    if handle is not None:
        with suppress(OSError):
            answer = fcntl.ioctl(handle, _PIDFD_GET_INFO, _PIDFD_INFO.pack(_INFO_EXIT, 0))
            known, status = _PIDFD_INFO.unpack(answer)
            return int(status) if known & _INFO_EXIT else None
    return None
