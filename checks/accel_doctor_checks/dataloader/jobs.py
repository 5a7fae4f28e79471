"""Live jobs against their limits."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from accel_doctor.api import Fix, Outcome, Request, Section, Verdicts, check, view
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.loaders import Job, Loaders, Member, MemoryBound, Room
from accel_doctor_checks.common.wording import counted, size
from accel_doctor_checks.dataloader.fixes import SHARE_BY_NAME, more_memory, more_shm
from accel_doctor_checks.dataloader.rules import FD_LIMIT, MEMORY_PRESSURE, SHM_TOO_SMALL

_NEARLY_FULL = 0.85
_FILES_NEARLY_OUT = 0.8
_SHM_NEARLY_FULL = 0.9
_NO_JOB = Outcome.not_applicable("no job with loader workers is running")


class Advice(NamedTuple):
    workers: int
    arithmetic: str


def pss(job: Job) -> float:
    return sum(member.pss_mib or 0 for member in (job.trainer, *job.workers))


def describe(bound: MemoryBound) -> str:
    whose = "the host's memory" if bound.source == "host" else f"the limit of its {bound.source}"
    return f"{size(bound.used_mib)} of {size(bound.limit_mib)} ({whose})"


def advice(job: Job, jobs: tuple[Job, ...]) -> Advice | None:
    """One more worker costs one USS. The room is split among the trainers under the same limit."""
    bound, cost = job.room.memory, max((w.uss_mib or 0 for w in job.workers), default=0)
    if not bound or not cost:
        return None
    sharing = sum(bool(j.room.memory and j.room.memory.scope == bound.scope) for j in jobs) or 1
    reserve, now = bound.limit_mib * (1 - _NEARLY_FULL), len(job.workers)
    affordable = max(now + math.floor((bound.room_mib - reserve) / sharing / cost), 0)
    split = f" / {sharing} trainers" if sharing > 1 else ""
    arithmetic = (
        f"Memory affords {now} now + ({bound.room_mib:.0f} MiB free - {reserve:.0f} MiB reserve)"
        f"{split} / {cost:.0f} MiB a worker = {affordable}."
    )
    if job.room.cpus and (cpus := max(job.room.cpus // sharing, 1)) < affordable:
        return Advice(cpus, f"{arithmetic} There are CPUs for {cpus}.")
    return Advice(affordable, arithmetic)


def fewer_workers(job: Job, jobs: tuple[Job, ...]) -> list[Fix]:
    if not job.workers:
        return []
    advised = advice(job, jobs)
    count = min(advised.workers, len(job.workers) - 1) if advised else len(job.workers) // 2
    return [Fix(f"use num_workers={count} instead of {len(job.workers)}")]


@check(MEMORY_PRESSURE, ("run", "dataloader"))
def pressure(loaders: Loaders, host: Host, environment: Environment) -> Verdicts:
    if not loaders.jobs:
        yield _NO_JOB
    for job in loaders.jobs:
        bound, who = job.room.memory, job.trainer.process
        if not bound or job.trainer.pss_mib is None:
            yield Outcome.undetermined(f"the memory of pid {who.pid} or its limit cannot be read")
        # A small job is in no danger on a large host that others have nearly filled.
        elif bound.used_mib >= _NEARLY_FULL * bound.limit_mib and bound.room_mib < pss(job):
            advised = advice(job, loaders.jobs)
            yield MEMORY_PRESSURE.warning(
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


@check(FD_LIMIT, ("run", "dataloader"))
def open_files(loaders: Loaders) -> Verdicts:
    if not loaders.jobs:
        yield _NO_JOB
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
            yield FD_LIMIT.warning(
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


@check(SHM_TOO_SMALL, ("run", "dataloader"))
def shm_in_use(loaders: Loaders, host: Host) -> Verdicts:
    full = {
        shm.total_mib: (job, shm)
        for job in loaders.jobs
        if job.workers and (shm := job.room.shm)
        if shm.free_mib < min(shm.total_mib * (1 - _SHM_NEARLY_FULL), 1024)
    }
    for job, shm in full.values():
        yield SHM_TOO_SMALL.warning(
            f"The /dev/shm of job {job.trainer.process.pid} has only {size(shm.free_mib)} free.",
            [f"Its size is {size(shm.total_mib)}. `ls` does not show torch's batches there."],
            *more_shm(host, 2 * shm.total_mib),
            *fewer_workers(job, loaders.jobs),
        )
    if not full:
        yield Outcome.not_applicable("no running job is short of it")


def _row(role: str, member: Member) -> list[str]:
    sizes = ("?" if mib is None else size(mib) for mib in (member.pss_mib, member.uss_mib))
    files = f"{member.open_files or '?'} of {member.file_limits[0] if member.file_limits else '?'}"
    return [role, str(member.process.pid), *sizes, files]


def _room_line(room: Room) -> str:
    parts = [f"Memory in use: {describe(room.memory)}."] if room.memory else []
    if room.shm:
        parts.append(f"/dev/shm: {size(room.shm.free_mib)} of {size(room.shm.total_mib)} free.")
    return " ".join(parts)


@view(commands=("dataloader",))
def table(loaders: Loaders, room: Room, request: Request) -> Iterator[Section]:
    if not loaders.jobs and not request.path:
        yield Section(["No job with loader workers is running.", _room_line(room)])
    for job in loaders.jobs:
        trainer, advised = job.trainer.process, advice(job, loaders.jobs)
        # Paddle names no worker, so a pool's process looks the same.
        nouns = ("worker",) if "torch" in job.kind else ("child process", "child processes")
        crew = counted(len(job.workers), *nouns)
        lines = [
            f"{trainer.describe()}: {(trainer.command or '')[:80]}".rstrip(": "),
            f"{crew}{f' ({job.kind})' if job.kind else ''}, {size(pss(job))} with the trainer "
            "(PSS).",
            _room_line(job.room),
            f"Recommended: at most {counted(advised.workers, 'worker')}. {advised.arithmetic}"
            if advised
            else "",
        ]
        rows = [_row("trainer", job.trainer), *(_row("worker", worker) for worker in job.workers)]
        yield Section(
            [line for line in lines if line], ["Role", "PID", "PSS", "USS", "Open files"], rows
        )
