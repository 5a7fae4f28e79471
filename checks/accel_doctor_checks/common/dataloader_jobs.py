"""What a running job's loader takes, and how many workers it can afford."""

from __future__ import annotations

import math
from typing import NamedTuple

from accel_doctor.facts.loaders import Job, MemoryBound
from accel_doctor_checks.common.wording import size

NEARLY_FULL = 0.85


class WorkerAdvice(NamedTuple):
    workers: int
    arithmetic: str


def total_pss_mib(job: Job) -> float:
    return sum(member.pss_mib or 0 for member in (job.trainer, *job.workers))


def describe_usage(bound: MemoryBound) -> str:
    whose = "the host's memory" if bound.source == "host" else f"the limit of its {bound.source}"
    return f"{size(bound.used_mib)} of {size(bound.limit_mib)} ({whose})"


def worker_advice(job: Job, jobs: tuple[Job, ...]) -> WorkerAdvice | None:
    """One more worker costs one USS. Trainers under the same limit share what is free."""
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
        return WorkerAdvice(cpus, f"{arithmetic} There are CPUs for {cpus}.")
    return WorkerAdvice(affordable, arithmetic)
