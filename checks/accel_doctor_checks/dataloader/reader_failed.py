"""dataloader.reader-failed: a worker died or raised, and the machine shows no cause."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.loaders import Watch
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor_checks.dataloader._deaths import (
    KILL,
    NO_JOB_WATCHED,
    TERM,
    describe_death,
    signal_of,
    unexpected_deaths,
)
from accel_doctor_checks.dataloader._messages import WATCH, death

RULE = Rule(
    "dataloader.reader-failed",
    "A worker died or raised, and the machine shows no cause",
    symptom='"Blocking queue is killed because the data reader raises an exception", or '
    '"DataLoader '
    'worker exited unexpectedly".',
    cause="These lines name no cause. The usual ones: the dataset's own exception, too little "
    "memory, too little /dev/shm, leftovers of an earlier run, oversized images.",
    fix="Run once with num_workers=0 to see the dataset's own exception. If that works, run "
    "`accel-doctor dataloader --watch 60` beside the job.",
    sources="Measured with torch 2.13 and Paddle 3.3.",
)
PASSED_ON = sign("Caught … in DataLoader worker process")


@check(RULE, ("dataloader",))
def on_this_machine(watch: Watch) -> Verdicts:
    if not watch.jobs:
        yield NO_JOB_WATCHED
    if any(ending.status is None for ending in watch.endings):
        yield Outcome.undetermined("a process ended, and this kernel did not keep its exit status")
    for job in watch.jobs:
        trainer = job.trainer.process.pid
        if deaths := unexpected_deaths(watch, job):
            sent = signal_of(deaths[0]) in (KILL, TERM) and trainer not in watch.oom_kills
            yield RULE.error(
                f"A worker of job {trainer} died during the watch.",
                [
                    *map(describe_death, deaths[:4]),
                    "The kernel counted no OOM kill." if sent else "",
                ],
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
            yield RULE.info(
                f"{describe_death(failed[0])} No worker died before it: read its output."
            )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, failure: Failure) -> Verdicts:
    alone = Fix("run once with num_workers=0, which shows the dataset's own exception")
    if not (quote := death(ticket)):
        if failure.own_error and (quote := ticket.shows(PASSED_ON)):
            summary = "The dataset's own code raised this exception. The loader only passes it on."
            yield RULE.reported(summary, [quote], alone, severity="info")
        return
    caught = ticket.line_with(r"worker\(\d+\) caught \w+")
    if failure.own_error or caught:
        guard = ticket.search("bootstrapping phase|freeze_support")
        fix = Fix(
            'put the training code under `if __name__ == "__main__":`'
            if guard
            else "mend the data or the code that this exception points at"
        )
        summary = "The dataset's own code raised an exception. The last line is only its echo."
        yield RULE.reported(summary, [caught, failure.own_error, quote], fix, alone)
        return
    yield RULE.reported(
        "A worker died or raised, and the ticket does not show why.",
        [
            quote,
            "The likely causes: the dataset's own exception (ask for the lines above this one), "
            "too little host memory, too little /dev/shm, leftovers of an earlier run, oversized "
            "images.",
        ],
        WATCH._replace(description="beside the next run, tell these apart"),
        alone,
    )
