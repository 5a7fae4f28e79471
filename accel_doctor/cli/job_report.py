"""The report on a job that has ended: its output, judged together with this machine."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Literal

from accel_doctor.cli.reporting import Reporter
from accel_doctor.cli.triage import ticket_captures
from accel_doctor.engine.limits import Limits
from accel_doctor.engine.model import Json, UsageError, describe_exception
from accel_doctor.engine.parts import Check, View
from accel_doctor.engine.runner import Runner
from accel_doctor.engine.target import Target, choose_target
from accel_doctor.facts.host import Identity
from accel_doctor.jobs.arguments import secrets_among
from accel_doctor.jobs.ending import Ending
from accel_doctor.jobs.job import Job
from accel_doctor.jobs.relay import streams_are_joined, write_text
from accel_doctor.probes.identity import identity
from accel_doctor.probes.launch import launcher_capture
from accel_doctor.probes.torch_child import torch_child
from accel_doctor.report import terminal

if TYPE_CHECKING:
    from accel_doctor.cli.wrapping import Examination

_COMMANDS = ["run", "triage"]

_Result = Literal["succeeded", "stopped", "failed"]


def report_on(job: Job, ending: Ending, asked: Examination, seen: dict[str, Json]) -> None:
    """`seen` has the capture of the ranks, if --hang-after has looked at them."""
    result: _Result = "stopped" if ending.was_asked_for(job.received) else "failed"
    result = result if ending.code else "succeeded"
    run = ending.capture(job.command, job.received)
    # Memory and disks are read first, since they recover once the job has gone.
    observed = _observed(job) if ending.code else {}
    output = job.log.text()
    target = _target(job, output, asked.python)
    request = asked.request if result == "failed" else asked.request._replace(depth="quick")
    request = request._replace(launcher=_launcher(job))
    with Runner(Limits(asked.timeout_s, asked.import_timeout_s)) as runner:
        if request.depth != "quick" and not asked.only:
            runner.start_ahead(*torch_child(target))
        reporter = _reporter(job, result, asked)
        if result == "failed" and sys.stderr.isatty():  # the progress line would erase it
            write_text(sys.stderr, job.fresh_line())
        machine = {"request": request._asdict()}
        if result != "succeeded":
            machine = reporter.examine(request, target, runner, _COMMANDS, result == "stopped")
        captures = {
            **machine,
            **seen,
            "job": {**observed, **run, "was_stopped": result == "stopped"},
            "output": ticket_captures(output, reporter.registry.signs, ending.exit_status)[
                "ticket"
            ],
        }
        commands = [*_COMMANDS, "ranks"] if seen else _COMMANDS
        reporter.judge(captures, commands, lambda: _names(job, target), pasted="output")


def _launcher(job: Job) -> Json | None:
    """That of the command, or else the last one that a script was seen to start."""
    started = job.observer.commands() if job.observer else []
    # A fix repeats the command, and even a terminal's text can end up in a public log.
    own = launcher_capture(job.command, may_be_shown=not any(secrets_among(job.command)))
    return own or next(filter(None, (launcher_capture(words, False) for words in started)), None)


def _names(job: Job, target: Target) -> Identity:
    names = identity(target)
    return names._replace(secrets=(*names.secrets, *secrets_among(job.command)))


def _observed(job: Job) -> Json:
    try:
        return job.observer.capture() if job.observer else {}
    except Exception as error:
        job.say(f"could not tell what changed on the machine: {describe_exception(error)}")
        return {}


def _target(job: Job, output: str, python: str | None) -> Target:
    with suppress(Exception):
        if job.observer:
            return job.observer.target(output, python)
    return choose_target(python)


def _reporter(job: Job, result: _Result, asked: Examination) -> Reporter:
    try:
        return _JobReporter(job, result, asked)
    except UsageError as error:  # The job may have removed the folder of -o, or written that file.
        job.say(str(error))
        options = asked.options._replace(output=None)
        return _JobReporter(job, result, asked._replace(options=options))


class _JobReporter(Reporter):
    def __init__(self, job: Job, result: _Result, asked: Examination) -> None:
        super().__init__(asked.options, "run", every_part=True, only=asked.only)
        self._job, self._result = job, result

    def _parts(
        self, commands: Sequence[str], job_was_stopped: bool, request: Json
    ) -> tuple[list[Check], list[View]]:
        if self._result == "succeeded":
            of_ranks = self.registry.parts_of("ranks")[0] if "ranks" in commands else []
            return of_ranks, self.registry.parts_of("triage")[1]
        return super()._parts(commands, job_was_stopped, request)

    def _for_terminal(self, report: Json, full_info: bool) -> str:
        if self._result == "succeeded":
            return ""
        if self._options.one_line:
            return super()._for_terminal(report, full_info)
        screen = terminal.Screen.of(sys.stderr)
        return "\n" + terminal.render(report, screen, self._options.verbose, full_info)

    def _print(self, text: str) -> None:
        try:
            if not self._format:
                write_text(sys.stderr, text and self._job.fresh_line() + text)
            else:
                start = self._job.fresh_line() if streams_are_joined() else ""
                write_text(sys.stdout, start + text)
        except BrokenPipeError:
            pass
        except OSError as error:
            raise UsageError(f"cannot write the report: {error.strerror}.") from None
