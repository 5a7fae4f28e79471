"""The wordings that several loader rules weigh."""

from __future__ import annotations

from accel_doctor.api import sign
from accel_doctor.facts.tickets import Ticket

KILLED = sign(
    "killed by signal: Killed",
    "Out of memory: Killed process",
    "Out of memory: Kill process",
    "invoked oom-killer",
    "oom-kill event",
    "oom_kill event",
    "OOMKilled",
    "exitcode: -9",
    "Signal 9 (SIGKILL) received",
    "terminated with signal SIGKILL",
    "died with <Signals.SIGKILL",
    "exited with code 137",
    "exits with return code = -9",
)
QUEUE_KILLED = sign(
    "Blocking queue is killed",
    "Expected killed_ != true",
    "because the data reader raises an exception",
)
WORKER_DIED = sign(
    "DataLoader worker … exited unexpectedly",
    "workers exit unexpectedly",
    "DataLoader worker … is killed by signal",
    "DataLoader process … exited",
    "Unexpected segmentation fault encountered in",
    "Your reader has raised an exception",
)


def death_message(ticket: Ticket) -> str:
    """The line that says that a worker has failed. It names no cause."""
    return ticket.shows(QUEUE_KILLED) or ticket.shows(WORKER_DIED)
