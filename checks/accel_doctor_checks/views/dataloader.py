"""The tables and charts that head `dataloader`."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Request, Section, chart, view
from accel_doctor.facts.loaders import Loaders, Member, ResourceLimits, Watch
from accel_doctor_checks.common.dataloader_jobs import advice, describe, pss
from accel_doctor_checks.common.dataloader_plan import Plan
from accel_doctor_checks.common.wording import counted, size


@view(commands=("dataloader",))
def charts(watch: Watch) -> Iterator[Section]:
    rows = [
        [
            "trainer" if t.pid == t.trainer else "worker",
            str(t.pid),
            size(mib[0]),
            size(mib[-1]),
            chart(mib),
        ]
        for t in watch.tracks
        if (mib := [value for _, value in t.charged or t.allocated])
    ]
    heading = f"Heap over {watch.seconds:.0f} s, with shared pages split among their users:"
    yield Section([heading] if rows else [], ["Role", "PID", "From", "To", "Chart"], rows)


@view(commands=("dataloader",))
def arithmetic(plan: Plan) -> Iterator[Section]:
    shm = plan.shm_sum() if plan.workers else "With no workers, /dev/shm is not used."
    yield Section([shm, plan.memory_sum()])


@view(commands=("dataloader",))
def table(loaders: Loaders, limits: ResourceLimits, request: Request) -> Iterator[Section]:
    if not loaders.jobs and not request.path:
        yield Section(["No job with loader workers is running.", _limits_line(limits)])
    for job in loaders.jobs:
        trainer, advised = job.trainer.process, advice(job, loaders.jobs)
        # Paddle names no worker, so a pool's process looks the same.
        nouns = ("worker",) if "torch" in job.kind else ("child process", "child processes")
        crew = counted(len(job.workers), *nouns)
        lines = [
            f"{trainer.describe()}: {(trainer.command or '')[:80]}".rstrip(": "),
            f"{crew}{f' ({job.kind})' if job.kind else ''}, {size(pss(job))} with the trainer "
            "(PSS).",
            _limits_line(job.room),
            f"Recommended: at most {counted(advised.workers, 'worker')}. {advised.arithmetic}"
            if advised
            else "",
        ]
        rows = [_row("trainer", job.trainer), *(_row("worker", worker) for worker in job.workers)]
        yield Section(
            [line for line in lines if line], ["Role", "PID", "PSS", "USS", "Open files"], rows
        )


def _row(role: str, member: Member) -> list[str]:
    sizes = ("?" if mib is None else size(mib) for mib in (member.pss_mib, member.uss_mib))
    files = f"{member.open_files or '?'} of {member.file_limits[0] if member.file_limits else '?'}"
    return [role, str(member.process.pid), *sizes, files]


def _limits_line(limits: ResourceLimits) -> str:
    parts = [f"Memory in use: {describe(limits.memory)}."] if limits.memory else []
    if limits.shm:
        parts.append(f"/dev/shm: {size(limits.shm.free_mib)} of {size(limits.shm.total_mib)} free.")
    return " ".join(parts)
