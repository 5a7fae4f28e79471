"""How the watched workers ended."""

from __future__ import annotations

from accel_doctor.api import Outcome
from accel_doctor.facts.loaders import Ending, Job, Watch

_SIGNALS = {
    4: "SIGILL",
    6: "SIGABRT",
    7: "SIGBUS",
    8: "SIGFPE",
    9: "SIGKILL",
    11: "SIGSEGV",
    15: "SIGTERM",
}
KILL = 9
TERM = 15
NO_JOB_WATCHED = Outcome.undetermined("no job with loader workers ran during the watch")


def signal_of(ending: Ending) -> int:
    return (ending.status or 0) & 0x7F


def describe_death(ending: Ending) -> str:
    role, number = "The trainer" if ending.pid == ending.trainer else "Worker", signal_of(ending)
    how = f"exited with status {(ending.status or 0) >> 8}"
    if number:
        how = f"was killed by {_SIGNALS.get(number, f'signal {number}')}"
    return (
        f"{role} {ending.pid} {'ended' if ending.status is None else how} after "
        f"{ending.second:.1f} s."
    )


def unexpected_deaths(watch: Watch, job: Job) -> list[Ending]:
    """Workers that failed while their trainer lived. A pool ends its own with SIGTERM."""
    endings = [ending for ending in watch.endings if ending.trainer == job.trainer.process.pid]
    over = min((e.second for e in endings if e.pid == e.trainer), default=float("inf"))
    failed = (e for e in endings if e.status and e.pid != e.trainer and e.second <= over)
    return [ending for ending in failed if ending.named or signal_of(ending) != TERM]
