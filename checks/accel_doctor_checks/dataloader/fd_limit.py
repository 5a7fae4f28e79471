"""dataloader.fd-limit: a job is running out of file descriptors."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.loaders import Loaders
from accel_doctor.facts.tickets import Ticket
from accel_doctor_checks.common.dataloader_jobs import NO_JOB
from accel_doctor_checks.dataloader._fixes import SHARE_BY_NAME

RULE = Rule(
    "dataloader.fd-limit",
    "A job is running out of file descriptors",
    symptom='"Too many open files", or "received 0 items of ancdata".',
    cause="Each tensor from a worker holds a descriptor for as long as the trainer keeps it.",
    fix="Keep clones of batches instead of the batches, raise `ulimit -n`, or use the file_system "
    "sharing strategy.",
    ignore_when="The count is steady.",
    sources="Measured with torch 2.13 and Paddle 3.3.",
    explains=("dataloader.reader-failed",),
    listed_after=("dataloader.shm-too-small",),
)
_FILES_NEARLY_OUT = 0.8
NO_FILES = sign(
    "received 0 items of ancdata",
    "Too many open files",
    "unable to open shared memory object … in read-write mode",
    "Communication with the workers is no longer possible",
)


@check(RULE, ("run", "dataloader"))
def on_this_machine(loaders: Loaders) -> Verdicts:
    if not loaders.jobs:
        yield NO_JOB
    for job in loaders.jobs:
        members = [m for m in (job.trainer, *job.workers) if m.open_files and m.file_limits]
        if not members:
            yield Outcome.undetermined(
                f"the files of pid {job.trainer.process.pid} cannot be counted"
            )
        for member in [
            m for m in members if (m.open_files or 0) >= _FILES_NEARLY_OUT * m.file_limits[0]
        ][:1]:
            pid, (soft, hard) = member.process.pid, member.file_limits
            step = ["prlimit", "--pid", str(pid), f"--nofile={hard}"]
            yield RULE.warning(
                f"Process {pid} has {member.open_files} of its {soft} file descriptors open.",
                [member.process.describe(), "Each batch that the trainer keeps holds one."],
                *(
                    [
                        Fix(
                            f"raise its limit now; next time start it after `ulimit -n {hard}`",
                            [step],
                        )
                    ]
                    if hard > soft
                    else []
                ),
                Fix("keep batch.clone() instead of the batch, and close the files that you open"),
                SHARE_BY_NAME,
            )


@ticket_check(RULE)
def in_a_log(ticket: Ticket) -> Verdicts:
    if quote := ticket.shows(NO_FILES):
        yield RULE.reported(
            "The job has run out of file descriptors.",
            [quote],
            Fix("raise the limit in the shell that starts it", [["ulimit", "-n", "65536"]]),
            SHARE_BY_NAME,
        )
