"""The wordings and fixes that several loader rules use in a log."""

from __future__ import annotations

from accel_doctor.api import Fix, sign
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
DIED = sign(
    "DataLoader worker … exited unexpectedly",
    "workers exit unexpectedly",
    "DataLoader worker … is killed by signal",
    "DataLoader process … exited",
    "Unexpected segmentation fault encountered in",
    "Your reader has raised an exception",
)
WATCH = Fix(
    "beside the next run, see what its workers take",
    [["accel-doctor", "dataloader", "--watch", "60"]],
)
FEWER = Fix("use fewer workers or a smaller batch, or give the job more host memory")


def death(ticket: Ticket) -> str:
    return ticket.shows(QUEUE_KILLED) or ticket.shows(DIED)
