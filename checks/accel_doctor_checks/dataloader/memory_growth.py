"""dataloader.memory-growth: a job's memory grows while it runs."""

from __future__ import annotations

from accel_doctor.api import Finding, Fix, Outcome, Rule, Verdicts, check, ticket_check
from accel_doctor.facts.loaders import Job, Watch
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor_checks.common.dataloader_jobs import describe, fewer_workers
from accel_doctor_checks.common.wording import duration, size
from accel_doctor_checks.dataloader._deaths import NO_JOB_WATCHED
from accel_doctor_checks.dataloader._growth import Growth, growth, is_long_enough
from accel_doctor_checks.dataloader._messages import WATCH

RULE = Rule(
    "dataloader.memory-growth",
    "A job's memory grows while it runs",
    symptom="Training is killed after hours, or always at the same point of an epoch.",
    cause="Either a leak, which keeps allocating, or copy-on-read: a forked worker that reads a "
    "Python object writes its reference count, and so copies its page. That ends after one pass.",
    fix="For copy-on-read, keep the dataset's lists in NumPy arrays with a fixed dtype. For a "
    "leak, find what __getitem__ or the training loop keeps.",
    ignore_when="It is a cache that you have sized.",
    sources="Measured with torch 2.13 and Paddle 3.3.",
    listed_after=("dataloader.shm-too-small", "dataloader.oom-killed"),
)
_USE_ARRAYS = Fix(
    "keep the dataset's lists and dicts in NumPy arrays with a fixed dtype, such as "
    "numpy.array(paths, dtype='S'); dtype=object and gc.freeze() do not help"
)
_HOST_MEMORY_IN_USE = (
    r"(?i)\b(?:Mem: \S+ |(?:RAM|RSS|CPU mem\w*)(?: used| usage)? ?[:=] ?)(\d+\.?\d*)"
)
_SAID_TO_GROW = (
    r"(?i)(?<!GPU )\b(?:memory|RAM|RSS)\b.{0,40}\b(?:climb|grow|increas|leak)|内存.{0,9}[涨增泄]"
)


@check(RULE, ("dataloader",))
def on_this_machine(watch: Watch) -> Verdicts:
    if not watch.jobs:
        yield NO_JOB_WATCHED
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


@ticket_check(RULE)
def in_a_log(ticket: Ticket, failure: Failure) -> Verdicts:
    samples = list(ticket.matches(_HOST_MEMORY_IN_USE))
    used = [float(sample[1]) for sample in samples]
    rises = len(used) > 2 and used == sorted(used) and used[-1] > 1.3 * used[0]
    lines = (
        [samples[0].group(), samples[-1].group()] if rises else [ticket.line_with(_SAID_TO_GROW)]
    )
    if any(lines) and ticket.line_with(r"(?i)loader|workers"):
        summary = "Host memory grows while the loader runs."
        fix = WATCH._replace(description="beside the next run, tell a leak from copy-on-read")
        yield from failure.as_side_note(RULE.reported(summary, lines, fix))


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
    return RULE.warning(
        f"Job {trainer} allocates more all the time, which looks like a leak.",
        _evidence(job, leaks),
        *fixes,
    ).about(found.pid for found in leaks)


def _copy_on_read(job: Job, copies: list[Growth], jobs: tuple[Job, ...]) -> Finding:
    rising = any(found.kind == "copying" for found in copies)
    left = sum(worker.shared_mib or 0 for worker in job.workers)
    return RULE.found(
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
