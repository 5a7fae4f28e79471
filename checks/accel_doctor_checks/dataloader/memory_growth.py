"""dataloader.memory-growth: a job's memory grows while it runs."""

from __future__ import annotations

from accel_doctor.api import Finding, Fix, Outcome, Rule, Verdicts, check, pattern, ticket_check
from accel_doctor.facts.host import Host
from accel_doctor.facts.loaders import Job, Watch
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor_checks.common.dataloader_jobs import describe_usage
from accel_doctor_checks.common.wording import duration, size
from accel_doctor_checks.dataloader._fixes import fewer_workers, watch_next_run
from accel_doctor_checks.dataloader._growth import Growth, growth, is_long_enough
from accel_doctor_checks.dataloader._workers import NO_JOB_WATCHED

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
MEMORY_IN_USE = pattern(
    r"(?i)\b(?:Mem: \S+ |(?:RAM|RSS|CPU mem\w*)(?: used| usage)? ?[:=] ?)(\d+\.?\d*)",
    *("Mem:", "RAM:", "RAM=", "RAM ", "RSS", "CPU mem"),
)
SAID_TO_GROW = pattern(
    r"(?i)(?<!GPU )\b(?:memory|RAM|RSS)\b.{0,40}\b(?:climb|grow|increas|leak)|内存.{0,9}[涨增泄]",
    *("climb", "grow", "increas", "leak", "内存"),
)
MENTIONS_A_LOADER = pattern(r"(?i)loader|workers", "loader", "workers")
_LEAST_RISE = 1.3  # of the last sample in a log over the first
_SEARCH_THE_DATASET = Fix(
    "find what __getitem__ or collate_fn keeps, such as a cache or a list on self"
)
_SEARCH_THE_LOOP = Fix("find what the training loop keeps: store loss.item(), not tensors")
_USE_ARRAYS = Fix(
    "keep the dataset's lists and dicts in NumPy arrays with a fixed dtype, such as "
    "numpy.array(paths, dtype='S'); dtype=object and gc.freeze() do not help"
)


@check(RULE, ("dataloader",))
def during_a_watch(watch: Watch) -> Verdicts:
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
def in_a_log(ticket: Ticket, failure: Failure, host: Host) -> Verdicts:
    samples = list(ticket.matches(MEMORY_IN_USE))
    used = [float(sample[1]) for sample in samples]
    if len(used) > 2 and used == sorted(used) and used[-1] > _LEAST_RISE * used[0]:
        lines = [samples[0].group(), samples[-1].group()]
    else:
        lines = [ticket.shows(SAID_TO_GROW)]
    if any(lines) and ticket.shows(MENTIONS_A_LOADER):
        finding = RULE.reported(
            "Host memory grows while the loader runs.",
            lines,
            *watch_next_run(host, "tell a leak from copy-on-read"),
            _SEARCH_THE_DATASET,
            _SEARCH_THE_LOOP,
        )
        yield from failure.as_side_note(finding)


def _evidence(job: Job, grown: list[Growth]) -> list[str]:
    bound, rate = job.room.memory, sum(found.mib_per_s for found in grown)
    lines = [f"pid {found.pid} grew by {size(found.mib)}." for found in grown[:4]]
    if bound and rate:
        lines.append(
            f"At {rate * 60:.0f} MiB a minute, the limit is reached in "
            f"{duration(bound.room_mib / rate)}. In use: {describe_usage(bound)}."
        )
    return lines


def _leak(job: Job, leaks: list[Growth]) -> Finding:
    trainer = job.trainer.process.pid
    fixes = []
    if any(found.pid != trainer for found in leaks):
        fixes += [
            _SEARCH_THE_DATASET,
            Fix("until then, set persistent_workers=False, so that each epoch starts afresh"),
        ]
    if any(found.pid == trainer for found in leaks):
        fixes.append(_SEARCH_THE_LOOP)
    return RULE.warning(
        f"Job {trainer} allocates more all the time, which looks like a leak.",
        _evidence(job, leaks),
        *fixes,
    ).about(found.pid for found in leaks)


def _copy_on_read(job: Job, copies: list[Growth], jobs: tuple[Job, ...]) -> Finding:
    rising = any(found.kind == "copying" for found in copies)
    trend = "levels off after one pass" if rising else "has levelled off"
    left = sum(worker.shared_mib or 0 for worker in job.workers)
    return RULE.found(
        "warning" if rising else "info",
        f"The workers of job {job.trainer.process.pid} grow by copy-on-read, which {trend}.",
        [
            "They allocate nothing new: they copy the trainer's pages as they read its objects.",
            *_evidence(job, copies),
            f"At most {size(left)} remain to be copied." if rising else "",
        ],
        _USE_ARRAYS,
        *fewer_workers(job, jobs),
    ).about(found.pid for found in copies if found.pid != job.trainer.process.pid)
