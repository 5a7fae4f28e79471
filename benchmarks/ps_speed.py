"""`ps` against `lsof /dev/nvidia*` as the machine fills with processes. Run it in the simulator."""

from __future__ import annotations

import glob
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy  # noqa: F401  # its libraries give the forks a small Python job's memory map

from benchmarks.timing import DOCTOR, median_seconds, verdict


def _python_worker() -> int:
    if not (pid := os.fork()):
        signal.pause()
    return pid


def _sleep() -> int:
    return subprocess.Popen(["sleep", "3600"]).pid


@contextmanager
def _crowd(start: Callable[[], int], count: int) -> Iterator[None]:
    pids: list[int] = []
    try:
        pids.extend(start() for _ in range(count))
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGKILL)
        for pid in pids:
            os.waitpid(pid, 0)


def _timed(start: Callable[[], int], count: int) -> tuple[float, float]:
    commands = {"ps": [DOCTOR, "ps"], "lsof": ["lsof", *glob.glob("/dev/nvidia*")]}
    with _crowd(start, count):
        seconds = median_seconds(commands, rounds=7)
    print(f"{count} of {start.__name__}: ps {seconds['ps']:.2f} s, lsof {seconds['lsof']:.2f} s")
    return seconds["ps"], seconds["ps"] / seconds["lsof"]


def main() -> int:
    _, with_workers = _timed(_python_worker, 1000)
    few_s, with_few = _timed(_sleep, 1000)
    many_s, with_many = _timed(_sleep, 10_000)
    met = [
        verdict("ps / lsof, 1,000 Python workers", with_workers, 2),
        verdict("ps / lsof, 1,000 sleeps", with_few, 2),
        verdict("ps / lsof, 10,000 sleeps", with_many, 1),
        verdict("ps with 10,000 sleeps / with 1,000", many_s / few_s, 10),
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
