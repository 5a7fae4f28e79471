"""Whether any workers were found, and how the watched ones ended."""

from __future__ import annotations

from accel_doctor.api import Outcome
from accel_doctor.facts.loaders import Ending, Job, Watch

SIGBUS, SIGKILL, SIGTERM = 7, 9, 15  # Linux's numbers, wherever the report is read
_SIGNAL_NAMES = {
    4: "SIGILL",
    6: "SIGABRT",
    7: "SIGBUS",
    8: "SIGFPE",
    9: "SIGKILL",
    11: "SIGSEGV",
    15: "SIGTERM",
}
NO_JOB = Outcome.not_applicable("no job with loader workers is running")
NO_JOB_WATCHED = Outcome.undetermined("no job with loader workers ran during the watch")


def signal_of(ending: Ending) -> int:
    return (ending.status or 0) & 0x7F


def describe_death(ending: Ending) -> str:
    role = "The trainer" if ending.pid == ending.trainer else "Worker"
    if ending.status is None:
        how = "ended"
    elif number := signal_of(ending):
        how = f"was killed by {_SIGNAL_NAMES.get(number, f'signal {number}')}"
    else:
        how = f"exited with status {ending.status >> 8}"
    return f"{role} {ending.pid} {how} after {ending.second:.1f} s."


def unexpected_deaths(watch: Watch, job: Job) -> list[Ending]:
    """Workers that failed while their trainer lived. A pool ends its own with SIGTERM."""
    endings = [ending for ending in watch.endings if ending.trainer == job.trainer.process.pid]
    trainer_ended = min((e.second for e in endings if e.pid == e.trainer), default=float("inf"))
    failed = (e for e in endings if e.status and e.pid != e.trainer and e.second <= trainer_ended)
    return [ending for ending in failed if ending.named or signal_of(ending) != SIGTERM]
