"""The tables and charts that head `dataloader`."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Request, Section, chart, view
from accel_doctor.facts.loaders import Loaders, Member, ResourceLimits, Watch
from accel_doctor_checks.common.dataloader_jobs import describe_usage, total_pss_mib, worker_advice
from accel_doctor_checks.common.dataloader_plan import Plan
from accel_doctor_checks.common.wording import counted, size


@view(("dataloader",))
def charts(watch: Watch) -> Iterator[Section]:
    rows = []
    for track in watch.tracks:
        if mib := [value for _, value in track.charged or track.allocated]:
            role = "trainer" if track.pid == track.trainer else "worker"
            rows.append([role, str(track.pid), size(mib[0]), size(mib[-1]), chart(mib)])
    heading = f"Heap over {watch.seconds:.0f} s, with shared pages split among their users:"
    yield Section([heading] if rows else [], ["Role", "PID", "From", "To", "Chart"], rows)


@view(("dataloader",))
def arithmetic(plan: Plan) -> Iterator[Section]:
    shm = plan.shm_arithmetic() if plan.workers else "With no workers, /dev/shm is not used."
    yield Section([shm, plan.memory_arithmetic()])


@view(("dataloader",))
def table(loaders: Loaders, limits: ResourceLimits, request: Request) -> Iterator[Section]:
    if not loaders.jobs and not request.path:
        yield Section(["No job with loader workers is running.", _limits_line(limits)])
    for job in loaders.jobs:
        trainer = job.trainer.process
        # Paddle does not name its workers, so a pool's processes look the same.
        nouns = ("worker",) if "torch" in job.kind else ("child process", "child processes")
        workers = counted(len(job.workers), *nouns)
        if job.kind:
            workers += f" ({job.kind})"
        lines = [
            f"{trainer.describe()}: {(trainer.command or '')[:80]}".rstrip(": "),
            f"{workers}, {size(total_pss_mib(job))} with the trainer (PSS).",
            _limits_line(job.room),
        ]
        if advised := worker_advice(job, loaders.jobs):
            most = counted(advised.workers, "worker")
            lines.append(f"Recommended: at most {most}. {advised.arithmetic}")
        rows = [_row("trainer", job.trainer), *(_row("worker", worker) for worker in job.workers)]
        yield Section(
            [line for line in lines if line], ["Role", "PID", "PSS", "USS", "Open files"], rows
        )


def _row(role: str, member: Member) -> list[str]:
    sizes = ("?" if mib is None else size(mib) for mib in (member.pss_mib, member.uss_mib))
    files = f"{member.open_files or '?'} of {member.file_limits[0] if member.file_limits else '?'}"
    return [role, str(member.process.pid), *sizes, files]


def _limits_line(limits: ResourceLimits) -> str:
    parts = [f"Memory in use: {describe_usage(limits.memory)}."] if limits.memory else []
    if limits.shm:
        parts.append(f"/dev/shm: {size(limits.shm.free_mib)} of {size(limits.shm.total_mib)} free.")
    return " ".join(parts)
