"""dataloader.shm-too-small: /dev/shm cannot hold the batches in flight."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.host import Host
from accel_doctor.facts.loaders import Loaders, ResourceLimits, Watch
from accel_doctor.facts.python import Interpreter
from accel_doctor.facts.tickets import Ticket
from accel_doctor_checks.common.dataloader_jobs import fewer_workers
from accel_doctor_checks.common.dataloader_plan import HAND_OVER, Plan, fewer
from accel_doctor_checks.common.wording import size
from accel_doctor_checks.dataloader._deaths import describe_death, signal_of, unexpected_deaths
from accel_doctor_checks.dataloader._fixes import more_shm
from accel_doctor_checks.dataloader._messages import KILLED, death

RULE = Rule(
    "dataloader.shm-too-small",
    "/dev/shm cannot hold the batches in flight",
    symptom='"unable to allocate shared memory", "No space left on device" or "Bus error" from a '
    "worker.",
    cause="Workers hand batches over through /dev/shm. Each loader of each rank keeps workers x "
    "prefetch + 1 of them there, and up to 2 more at the hand-over. Docker's default is 64 MiB.",
    fix="Give the container more with --shm-size or a memory-backed volume, or use fewer workers.",
    ignore_when="You load with num_workers=0, or your batches are tiny.",
    sources="Measured with torch 2.13 and Paddle 3.3.",
    explains=("dataloader.reader-failed",),
)
_BUS = 7
_DOCKER_DEFAULT_MIB, _USUAL_SHM_MIB = 64, 8192
_SHM_NEARLY_FULL = 0.9
NO_SHM = sign(
    "insufficient shared memory",
    "killed by signal: Bus error",
    "out of shared memory",
    "unable to write to file </torch",
    "unable to allocate shared memory",
    "unable to resize file </torch",
    "Error while creating shared memory segment /dev/shm",
    "/dev/shm … No space left on device",
    "Unexpected bus error encountered",
    "raise your shared memory limit",
    "unable to write to file </paddle",
)
_SMALL_SHM = r"\b64M .*/dev/shm$"


@check(RULE, ("dataloader",))
def bus_errors(watch: Watch, host: Host) -> Verdicts:
    for job in watch.jobs:
        if (
            hit := [e for e in unexpected_deaths(watch, job) if signal_of(e) == _BUS]
        ) and job.room.shm:
            yield RULE.error(
                "A worker died of a bus error, which is how a full /dev/shm shows.",
                [*map(describe_death, hit[:4]), f"/dev/shm has {size(job.room.shm.total_mib)}."],
                *more_shm(host, 4 * job.room.shm.total_mib),
                *fewer_workers(job, watch.jobs),
            )


@check(RULE, commands=("dataloader",))
def planned_shm(plan: Plan, limits: ResourceLimits, host: Host) -> Verdicts:
    shm = limits.shm
    if not shm:
        yield Outcome.undetermined("the size of /dev/shm cannot be read")
    elif shm.free_mib < plan.peak_shm_mib:
        certain = shm.free_mib < plan.shm_mib
        yield RULE.found(
            "error" if certain else "warning",
            f"This loader {'needs' if certain else 'may need'} {size(plan.peak_shm_mib)} of "
            f"/dev/shm, and {size(shm.free_mib)} are free.",
            [plan.shm_sum(), "That is for one loader of one rank."],
            *more_shm(host, shm.total_mib - shm.free_mib + plan.peak_shm_mib),
            fewer(
                plan,
                shm.free_mib,
                (1 + HAND_OVER) * plan.batch_mib,
                plan.prefetch * plan.batch_mib,
            ),
        )


@check(RULE)
def small_shm(limits: ResourceLimits, host: Host, interpreter: Interpreter | None) -> Verdicts:
    modules = interpreter.modules if interpreter else ()
    yield from _default_shm(limits, host, "torch" in modules or "paddle" in modules)


@check(RULE, commands=("dataloader",))
def small_shm_with_no_plan(limits: ResourceLimits, host: Host, plan: Plan | None) -> Verdicts:
    if not plan:
        yield from _default_shm(limits, host, trains=True)


@check(RULE, ("run", "dataloader"))
def shm_in_use(loaders: Loaders, host: Host) -> Verdicts:
    full = {
        shm.total_mib: (job, shm)
        for job in loaders.jobs
        if job.workers and (shm := job.room.shm)
        if shm.free_mib < min(shm.total_mib * (1 - _SHM_NEARLY_FULL), 1024)
    }
    for job, shm in full.values():
        yield RULE.warning(
            f"The /dev/shm of job {job.trainer.process.pid} has only {size(shm.free_mib)} free.",
            [f"Its size is {size(shm.total_mib)}. `ls` does not show torch's batches there."],
            *more_shm(host, 2 * shm.total_mib),
            *fewer_workers(job, loaders.jobs),
        )
    if not full:
        yield Outcome.not_applicable("no running job is short of it")


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host) -> Verdicts:
    small = ticket.line_with(_SMALL_SHM)
    if not small and not ticket.line_with(r"shm[-_]size|ipc[= ]host"):
        small = ticket.line_with(r"docker run\b")  # which then has 64 MiB
    symptom = death(ticket) or ticket.line_with(r"Errno 28\] No space left on device$")
    explained = ticket.shows(KILLED) or ticket.line_with(r"[Cc]aught \w+ (?:in|with)")
    quote = ticket.shows(NO_SHM) or ticket.line_with(r"^Bus error" if host.container else r"(?!)")
    if quote := quote or (symptom if small and not explained else ""):
        fixes = more_shm(host if host.container else None, 8192)
        summary = "/dev/shm is too small for the batches in flight."
        yield RULE.reported(summary, [quote, small], *fixes, Fix("use fewer workers"))


def _default_shm(limits: ResourceLimits, host: Host, trains: bool) -> Verdicts:
    if not limits.shm:
        yield Outcome.undetermined("the size of /dev/shm cannot be read")
    elif limits.shm.total_mib <= _DOCKER_DEFAULT_MIB:
        yield RULE.found(
            "warning" if trains else "info",
            f"/dev/shm has only {size(limits.shm.total_mib)}, too little for most DataLoader "
            "workers.",
            ["Two workers with batches of 32 images of 224 x 224 already need 92 MiB."],
            *more_shm(host, _USUAL_SHM_MIB),
            Fix("load with num_workers=0"),
        )
