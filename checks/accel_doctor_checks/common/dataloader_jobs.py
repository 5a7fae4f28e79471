"""How many workers a running job can afford."""

from __future__ import annotations

import math
from typing import NamedTuple

from accel_doctor.api import Fix, Outcome
from accel_doctor.facts.loaders import Job, MemoryBound
from accel_doctor_checks.common.wording import size

NEARLY_FULL = 0.85
NO_JOB = Outcome.not_applicable("no job with loader workers is running")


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
    reserve, now = bound.limit_mib * (1 - NEARLY_FULL), len(job.workers)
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
