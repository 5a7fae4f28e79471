"""What `--watch` saw: growth, kills and deaths."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Finding, Fix, Outcome, Section, Verdicts, chart, check, view
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.loaders import Ending, Job, Loaders, Room, Watch
from accel_doctor_checks.common.wording import counted, duration, size
from accel_doctor_checks.dataloader.fixes import more_memory, more_shm
from accel_doctor_checks.dataloader.growth import Growth, growth, is_long_enough
from accel_doctor_checks.dataloader.jobs import describe, fewer_workers
from accel_doctor_checks.dataloader.rules import (
    MEMORY_GROWTH,
    OOM_KILLED,
    READER_FAILED,
    SHM_TOO_SMALL,
)

_SIGNALS = {
    4: "SIGILL",
    6: "SIGABRT",
    7: "SIGBUS",
    8: "SIGFPE",
    9: "SIGKILL",
    11: "SIGSEGV",
    15: "SIGTERM",
}
_BUS = 7
_KILL = 9
_TERM = 15
_NO_JOB = Outcome.undetermined("no job with loader workers ran during the watch")
_USE_ARRAYS = Fix(
    "keep the dataset's lists and dicts in NumPy arrays with a fixed dtype, such as "
    "numpy.array(paths, dtype='S'); dtype=object and gc.freeze() do not help"
)


def _signal(ending: Ending) -> int:
    return (ending.status or 0) & 0x7F


def _told(ending: Ending) -> str:
    role, number = "The trainer" if ending.pid == ending.trainer else "Worker", _signal(ending)
    how = f"exited with status {(ending.status or 0) >> 8}"
    if number:
        how = f"was killed by {_SIGNALS.get(number, f'signal {number}')}"
    return (
        f"{role} {ending.pid} {'ended' if ending.status is None else how} after "
        f"{ending.second:.1f} s."
    )


def _deaths(watch: Watch, job: Job) -> list[Ending]:
    """Workers that failed while their trainer lived. A pool ends its own with SIGTERM."""
    endings = [ending for ending in watch.endings if ending.trainer == job.trainer.process.pid]
    over = min((e.second for e in endings if e.pid == e.trainer), default=float("inf"))
    failed = (e for e in endings if e.status and e.pid != e.trainer and e.second <= over)
    return [ending for ending in failed if ending.named or _signal(ending) != _TERM]


@check(OOM_KILLED, ("dataloader",))
def oom_killed(watch: Watch, host: Host, environment: Environment) -> Verdicts:
    for job in watch.jobs:
        trainer, bound = job.trainer.process.pid, job.room.memory
        if job.room.oom_kills is None:
            yield Outcome.undetermined("this kernel counts no OOM kills")
        if not (kills := watch.oom_kills.get(trainer)):
            continue
        ours = [e for e in watch.endings if e.trainer == trainer]
        victims = [e for e in ours if e.status is None or _signal(e) == _KILL]
        whom = f"a process of job {trainer}" if victims else f"a neighbour of job {trainer}"
        yield OOM_KILLED.found(
            "error" if victims else "warning",
            f"The kernel killed {whom} for lack of memory during the watch.",
            [
                f"The OOM counter rose by {kills}.",
                *map(_told, victims[:4]),
                f"Last seen in use: {describe(bound)}." if bound else "",
            ],
            *fewer_workers(job, watch.jobs),
            more_memory(host, environment, bound.source if bound else "host"),
        )


@check(OOM_KILLED, ("dataloader",))
def old_kills(loaders: Loaders, room: Room, watch: Watch | None) -> Verdicts:
    counts = [seen.oom_kills for seen in [job.room for job in loaders.jobs] or [room]]
    if None in counts:
        yield Outcome.undetermined("this kernel counts no OOM kills")
    elif (most := max(count or 0 for count in counts)) and not (watch and watch.oom_kills):
        yield OOM_KILLED.info(
            f"The kernel has made {counted(most, 'OOM kill')} here, at some earlier time.",
            ["The counter has no date and names no process. Only --watch ties a kill to a run."],
        )


@check(SHM_TOO_SMALL, ("dataloader",))
def bus_errors(watch: Watch, host: Host) -> Verdicts:
    for job in watch.jobs:
        if (hit := [e for e in _deaths(watch, job) if _signal(e) == _BUS]) and job.room.shm:
            yield SHM_TOO_SMALL.error(
                "A worker died of a bus error, which is how a full /dev/shm shows.",
                [*map(_told, hit[:4]), f"/dev/shm has {size(job.room.shm.total_mib)}."],
                *more_shm(host, 4 * job.room.shm.total_mib),
                *fewer_workers(job, watch.jobs),
            )


@check(READER_FAILED, ("dataloader",))
def worker_died(watch: Watch) -> Verdicts:
    if not watch.jobs:
        yield _NO_JOB
    if any(ending.status is None for ending in watch.endings):
        yield Outcome.undetermined("a process ended, and this kernel did not keep its exit status")
    for job in watch.jobs:
        trainer = job.trainer.process.pid
        if deaths := _deaths(watch, job):
            sent = _signal(deaths[0]) in (_KILL, _TERM) and trainer not in watch.oom_kills
            yield READER_FAILED.error(
                f"A worker of job {trainer} died during the watch.",
                [*map(_told, deaths[:4]), "The kernel counted no OOM kill." if sent else ""],
                Fix(
                    "find who sent the signal: a scheduler, a memory guard such as earlyoom, or a "
                    "person"
                )
                if sent
                else Fix(
                    "run once with num_workers=0, so that the failure shows its own traceback"
                ),
            ).about(ending.pid for ending in deaths)
        elif failed := [e for e in watch.endings if e.pid == trainer and e.status]:
            yield READER_FAILED.info(
                f"{_told(failed[0])} No worker died before it: read its output."
            )


@check(MEMORY_GROWTH, ("dataloader",))
def memory_growth(watch: Watch) -> Verdicts:
    if not watch.jobs:
        yield _NO_JOB
    for job in watch.jobs:
        tracks = [track for track in watch.tracks if track.trainer == job.trainer.process.pid]
        if not any(map(is_long_enough, tracks)):
            yield Outcome.undetermined("there are too few samples: watch for longer")
        grown = [found for track in tracks if (found := growth(track))]
        if leaks := [found for found in grown if found.kind == "leak"]:
            yield _leak(job, leaks)
        # The trainer is charged for the originals, so it grows with its workers.
        copies = [found for found in grown if found.kind != "leak"]
        if any(found.pid != job.trainer.process.pid for found in copies):
            yield _copy_on_read(job, copies, watch.jobs)


def _evidence(job: Job, grown: list[Growth]) -> list[str]:
    bound, rate = job.room.memory, sum(found.mib_per_s for found in grown)
    lines = [f"pid {found.pid} grew by {size(found.mib)}." for found in grown[:4]]
    if bound and rate:
        lines.append(
            f"At {rate * 60:.0f} MiB a minute, the limit is reached in "
            f"{duration(bound.room_mib / rate)}. In use: {describe(bound)}."
        )
    return lines


def _leak(job: Job, leaks: list[Growth]) -> Finding:
    trainer = job.trainer.process.pid
    fixes = []
    if any(found.pid != trainer for found in leaks):
        fixes += [
            Fix("find what __getitem__ or collate_fn keeps, such as a cache or a list on self"),
            Fix("until then, set persistent_workers=False, so that each epoch starts afresh"),
        ]
    if any(found.pid == trainer for found in leaks):
        fixes.append(Fix("find what the training loop keeps: store loss.item(), not tensors"))
    return MEMORY_GROWTH.warning(
        f"Job {trainer} allocates more all the time, which looks like a leak.",
        _evidence(job, leaks),
        *fixes,
    ).about(found.pid for found in leaks)


def _copy_on_read(job: Job, copies: list[Growth], jobs: tuple[Job, ...]) -> Finding:
    rising = any(found.kind == "copying" for found in copies)
    left = sum(worker.shared_mib or 0 for worker in job.workers)
    return MEMORY_GROWTH.found(
        "warning" if rising else "info",
        f"The workers of job {job.trainer.process.pid} grow by copy-on-read"
        + (", which levels off after one pass." if rising else ", which has levelled off."),
        [
            "They allocate nothing new: they copy the trainer's pages as they read its objects.",
            *_evidence(job, copies),
            f"At most {size(left)} remain to be copied." if rising else "",
        ],
        _USE_ARRAYS,
        *fewer_workers(job, jobs),
    ).about(found.pid for found in copies if found.pid != job.trainer.process.pid)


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
