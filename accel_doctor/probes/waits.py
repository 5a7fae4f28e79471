"""Whether a process that has a listening socket is waiting for a caller.

The forks of a distributed rank inherit its listeners, but no thread that attends them.
psutil does not know what a thread is waiting for, so that is read from /proc.
"""

from __future__ import annotations

import os
import re
import struct

from accel_doctor.probes import procfs

# The kernel functions in which a thread sleeps. In these it is not waiting for a caller.
_NOT_ON_A_SOCKET = rb"nanosleep|futex|pipe_(read|write|wait)|pause|sigsuspend|^do_wait"
# A worker polls its queues and hands over its batches in these, and a server waits in them too.
_ON_SEVERAL = rb"do_(sys_)?poll|do_select|poll_schedule"
_ON_ONE_SOCKET = rb"skb_wait_for_more|unix_(accept|stream)"

_POLL_CALLS = {"x86_64": (7, 271), "aarch64": (73,), "ppc64le": (167, 281)}  # poll and ppoll
_POLLFD = struct.Struct("ihh")
_MOST_POLLED = 1024


def may_wait_for_callers(pid: int, is_loader_worker: bool, queues: frozenset[int]) -> bool:
    """`queues` are the descriptors on which it can wait without serving anyone."""

    def serves_nobody(thread: str) -> bool:
        function = procfs.wait_channel(thread)
        if re.search(_NOT_ON_A_SOCKET, function) or procfs.sleeps_in_empty_select(thread):
            return True
        on_several = bool(re.search(_ON_SEVERAL, function))
        if not on_several and not re.search(_ON_ONE_SOCKET, function):
            return False
        awaited = _awaited(thread, on_several)
        return is_loader_worker if awaited is None else awaited <= queues

    threads = procfs.thread_folders(pid)
    return not threads or not all(map(serves_nobody, threads))


def _awaited(thread: str, on_several: bool) -> set[int] | None:
    """The descriptors that a thread waits on, or None when they are unknown.

    They are unknown without the right to trace the process, and in select, whose sets are not read.
    """
    try:
        call = procfs.read(thread, "syscall").split()
        number, first, second = (int(word, 0) for word in call[:3])
        if not on_several:
            return {first}
        if number not in _POLL_CALLS.get(os.uname().machine, ()) or second > _MOST_POLLED:
            return None
        # This reads poll's own array and nothing else, and does not stop the process.
        with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
            array = os.pread(memory.fileno(), second * _POLLFD.size, first)
    except (OSError, ValueError, OverflowError):  # A thread that has just woken shows "running".
        return None
    if len(array) != second * _POLLFD.size:
        return None
    return {descriptor for descriptor, _, _ in _POLLFD.iter_unpack(array)}
