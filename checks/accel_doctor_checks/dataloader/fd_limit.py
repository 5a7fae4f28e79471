"""dataloader.fd-limit: a job is running out of file descriptors."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.host import Host
from accel_doctor.facts.loaders import Loaders, Member
from accel_doctor.facts.tickets import Ticket
from accel_doctor_checks.dataloader._workers import NO_JOB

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
MESSAGES = sign(
    "received 0 items of ancdata",
    "Too many open files",
    "unable to open shared memory object … in read-write mode",
    "Communication with the workers is no longer possible",
)
_NEARLY_ALL = 0.8


@check(RULE, ("run", "dataloader"))
def in_running_jobs(loaders: Loaders) -> Verdicts:
    if not loaders.jobs:
        yield NO_JOB
    for job in loaders.jobs:
        counted = [m for m in (job.trainer, *job.workers) if m.open_files and m.file_limits]
        if not counted:
            yield Outcome.undetermined(
                f"the files of pid {job.trainer.process.pid} cannot be counted"
            )
        elif member := next(filter(_is_nearly_out, counted), None):
            yield RULE.warning(
                f"Process {member.process.pid} has {member.open_files} of its "
                f"{member.file_limits[0]} file descriptors open.",
                [member.process.describe(), "Each batch that the trainer keeps holds one."],
                *_fixes("linux", member),
            )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host) -> Verdicts:
    if quote := ticket.shows(MESSAGES):
        yield RULE.reported(
            "The job has run out of file descriptors.", [quote], *_fixes(host.system)
        )


def _is_nearly_out(member: Member) -> bool:
    return (member.open_files or 0) >= _NEARLY_ALL * member.file_limits[0]


def _fixes(system: str, member: Member | None = None) -> list[Fix]:
    fixes = []
    if member:
        soft, hard = member.file_limits
        if hard > soft:
            step = ["prlimit", "--pid", str(member.process.pid), f"--nofile={hard}"]
            fixes.append(
                Fix(f"raise its limit now; next time start it after `ulimit -n {hard}`", [step])
            )
    elif system != "windows":
        fixes.append(
            Fix("raise the limit in the shell that starts it", [["ulimit", "-n", "65536"]])
        )
    fixes.append(Fix("keep batch.clone() instead of the batch, and close the files that you open"))
    if system == "linux":  # elsewhere, torch has no other strategy than this one
        call = "torch.multiprocessing.set_sharing_strategy('file_system')"
        fixes.append(Fix(f"share through names instead: {call}"))
    return fixes
