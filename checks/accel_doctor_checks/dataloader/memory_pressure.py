"""dataloader.memory-pressure: a job and its workers are close to their memory limit."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.loaders import Loaders, ResourceLimits
from accel_doctor.facts.tickets import Ticket
from accel_doctor_checks.common.dataloader_jobs import (
    NEARLY_FULL,
    NO_JOB,
    advice,
    describe,
    fewer_workers,
    pss,
)
from accel_doctor_checks.common.dataloader_plan import BARE_WORKER_MIB, HAND_OVER, Plan, fewer
from accel_doctor_checks.common.wording import counted, size
from accel_doctor_checks.dataloader._fixes import more_memory
from accel_doctor_checks.dataloader._messages import FEWER, WATCH

RULE = Rule(
    "dataloader.memory-pressure",
    "A job and its workers are close to their memory limit",
    symptom='"DataLoader worker is killed by signal: Killed", some way into training.',
    cause="Each worker costs its own private memory and its prefetched batches. The limit is the "
    "job's cgroup where it has one, which `free` does not show.",
    fix="Use fewer workers or a smaller prefetch factor, or raise the limit.",
    ignore_when="The job has run for whole epochs at this level.",
    sources="The kernel's cgroup v1 and v2 documentation.",
    explains=("dataloader.reader-failed",),
    listed_after=("dataloader.shm-too-small", "dataloader.oom-killed", "dataloader.orphans"),
)
NO_RAM = sign(
    "OSError: [Errno 12] Cannot allocate memory",
    "unable to mmap … Cannot allocate memory",
    "DefaultCPUAllocator: can't allocate memory",
    "DefaultCPUAllocator: not enough memory",
    "WinError 1455",
    "paging file is too small",
    "Couldn't open shared file mapping … 1455",
    "Caught MemoryError in DataLoader",
    "caught MemoryError with message",
    "_ArrayMemoryError",
)


@check(RULE, commands=("dataloader",))
def planned_memory(
    plan: Plan, limits: ResourceLimits, host: Host, environment: Environment
) -> Verdicts:
    bound = limits.memory
    if not bound:
        yield Outcome.undetermined("the memory limit cannot be read")
    elif bound.room_mib < plan.memory_mib:
        each = (plan.prefetch + 1) * plan.batch_mib + BARE_WORKER_MIB
        yield RULE.found(
            "error" if bound.room_mib < max(plan.shm_mib, plan.batch_mib) else "warning",
            f"This loader needs {size(plan.memory_mib)} of memory, and {size(bound.room_mib)} are "
            "free.",
            [plan.memory_sum(), f"In use: {describe(bound)}."],
            fewer(plan, bound.room_mib, (1 + HAND_OVER) * plan.batch_mib, each),
            more_memory(host, environment, bound.source),
        )


@check(RULE, ("run", "dataloader"))
def pressure(loaders: Loaders, host: Host, environment: Environment) -> Verdicts:
    if not loaders.jobs:
        yield NO_JOB
    for job in loaders.jobs:
        bound, who = job.room.memory, job.trainer.process
        if not bound or job.trainer.pss_mib is None:
            yield Outcome.undetermined(f"the memory of pid {who.pid} or its limit cannot be read")
        # A small job is in no danger on a large host that others have nearly filled.
        elif bound.used_mib >= NEARLY_FULL * bound.limit_mib and bound.room_mib < pss(job):
            advised = advice(job, loaders.jobs)
            yield RULE.warning(
                f"Job {who.pid} has only {size(bound.room_mib)} left before the kernel kills one "
                "of its processes.",
                [
                    f"{who.describe()} and {counted(len(job.workers), 'worker')} take "
                    f"{size(pss(job))} (PSS).",
                    f"In use: {describe(bound)}.",
                    advised.arithmetic if advised else "",
                ],
                *fewer_workers(job, loaders.jobs),
                more_memory(host, environment, bound.source),
            )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host) -> Verdicts:
    if quote := ticket.shows(NO_RAM) or ticket.line_with("页面文件太小"):
        paging = [Fix("enlarge Windows' paging file", risk="changes-system")] * host.windows
        summary = "The host has too little memory for the job and its workers."
        yield RULE.reported(summary, [quote], FEWER, *(paging or [WATCH]))
