"""What every reporting command does: select checks, judge, print, save, and set the status."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout, suppress
from typing import NoReturn

from accel_doctor.cli.examine import collect, is_about_hardware, load_registry
from accel_doctor.cli.options import ReportOptions
from accel_doctor.engine.context import Request
from accel_doctor.engine.model import Json, UsageError
from accel_doctor.engine.parts import Check, View
from accel_doctor.engine.runner import Runner
from accel_doctor.engine.target import Target
from accel_doctor.facts.host import Identity
from accel_doctor.facts.tickets import Ticket
from accel_doctor.report import terminal
from accel_doctor.report.build import build_report
from accel_doctor.report.files import checked_path, holds_something_else, write_atomically
from accel_doctor.report.text import one_line

_FORMATS = {".md": "markdown", ".markdown": "markdown", ".prom": "metrics"}
_FAILING = {"error": ("error",), "warning": ("error", "warning"), "never": ()}
# After Ctrl-C the user wants the prompt back, and after a scheduler's SIGTERM comes its SIGKILL.
# These rules ask neither the driver nor a framework.
_PROMPT_GROUPS = (
    *("job.", "system."),
    *("distributed.port-in-use", "distributed.rendezvous", "distributed.interface"),
)


class Reporter:
    """Takes the shared options, and refuses bad ones before anything is examined."""

    def __init__(
        self,
        options: ReportOptions,
        command: str,
        every_part: bool = False,
        only: Sequence[str] = (),
        hardware: bool = False,
    ) -> None:
        if options.as_json and options.as_markdown:
            raise UsageError("choose one of --json and --markdown; -o FILE can write the other.")
        if options.one_line and (options.as_json or options.as_markdown):
            raise UsageError("choose --one-line or a whole report; -o FILE can write the other.")
        needs_every_part = every_part or options.ignore or only
        self.registry = load_registry(None if needs_every_part else command, hardware)
        self._options, self._command = options, command
        self._format = "json" if options.as_json else "markdown" if options.as_markdown else None
        self._ignored = self.registry.expand(options.ignore or ())
        self._only = self.registry.expand(only)
        self.path = None
        if options.output is not None:
            from accel_doctor.probes.identity import host_name

            self.path = checked_path(options.output, host_name())
            if holds_something_else(self.path):
                self._refuse_to_replace()

    def must_not_replace(self, *inputs: str) -> None:
        with suppress(OSError):  # a relative path in a deleted folder, which its reader reports
            if self.path and os.path.realpath(self.path) in map(os.path.realpath, inputs):
                self._refuse_to_replace()

    def _refuse_to_replace(self) -> NoReturn:
        hint = (
            " To write a copy of the checkpoint, use --write."
            if self._command == "checkpoint"
            else ""
        )
        raise UsageError(f"-o {self.path!r} would replace a file that is not a report.{hint}")

    def diagnose(
        self, request: Request, target: Target, runner: Runner, known: dict[str, Json] | None = None
    ) -> int:
        """Examine this machine. `known` are captures that the command has already made."""
        captures = self.examine(request, target, runner, [request.command])

        def names() -> Identity:
            from accel_doctor.probes.identity import identity

            return identity(target)

        return self.judge({**captures, **(known or {})}, [request.command], names)

    def examine(
        self,
        request: Request,
        target: Target,
        runner: Runner,
        commands: Sequence[str],
        job_was_stopped: bool = False,
    ) -> dict[str, Json]:
        """The captures of this machine that the checks of these commands need."""
        checks, views = self._parts(commands, job_was_stopped, request._asdict())
        views = [] if job_was_stopped else views
        needs = [need for check in checks for need in check.needs]
        needs += [] if self._only else [need for view in views for need in view.needs]
        captures = collect(self.registry, needs, request, target, runner)
        return {"request": request._asdict(), **captures}

    def _parts(
        self, commands: Sequence[str], job_was_stopped: bool, request: Json
    ) -> tuple[list[Check], list[View]]:
        checks, views = self.registry.parts_of(*commands, only=self._only)
        if request.get("hardware"):
            checks = [c for c in checks if is_about_hardware(c.rule) or _reads_a_log(c)]
        if job_was_stopped:
            checks = [c for c in checks if c.rule.id.startswith(_PROMPT_GROUPS) or _reads_a_log(c)]
            views = list(filter(_reads_a_log, views))
        return checks, views

    def judge(
        self,
        captures: dict[str, Json],
        commands: list[str],
        names: Callable[[], Identity] | None,
        pasted: str | None = None,
    ) -> int:
        """`names` is None for captures that are already redacted. `pasted` names the capture that
        holds a user's text."""
        was_stopped = bool(captures.get("job", {}).get("was_stopped"))
        checks, views = self._parts(commands, was_stopped, captures.get("request", {}))

        def judged(captures: dict[str, Json], *known: object) -> Json:
            with redirect_stdout(sys.stderr):
                return build_report(self.registry, captures, checks, views, self._ignored, known)

        tickets = [Ticket(captures[pasted]["text"])] if pasted else []
        report = shared = judged(captures, *tickets)
        if self._format or self.path:
            from accel_doctor.report.redact import redact, without_private

            # Judged again without the private parts, so that no sentence can quote them.
            public = captures if self._options.no_redact else without_private(captures)
            if pasted:
                from accel_doctor.tickets.keeping import used_text

                text = used_text(
                    tickets[0], report, lambda t: judged({**captures, pasted: {"text": t}})
                )
                public = {**public, pasted: {"text": text}}
            shared = report if public == captures else judged(public)
            if names:
                shared = redact(shared, names(), keep_names=self._options.no_redact)
            else:
                shared = {**redact(shared, Identity(), keep_names=True), "redacted": True}
        self._deliver(report, shared, full_info=commands[0] != "run")
        return int(report["status"] in _FAILING[self._options.fail_on.value])

    def _deliver(self, report: Json, shared: Json, full_info: bool) -> None:
        if self._format:
            text = _formatted(shared, self._format)
        else:
            text = self._for_terminal(report, full_info)
        try:
            if self.path:
                extension = os.path.splitext(self.path.lower())[1]
                write_atomically(self.path, _formatted(shared, _FORMATS.get(extension, "json")))
                if not self._format and not self._options.one_line:
                    text += f"Report written to {self.path}\n"
        finally:  # a full disk must not cost the user the diagnosis
            self._print(text)

    def _for_terminal(self, report: Json, full_info: bool) -> str:
        if self._options.one_line:
            return f"{one_line(report)}\n"
        screen = terminal.Screen.of(sys.stdout)
        return terminal.render(report, screen, self._options.verbose, full_info)

    def _print(self, text: str) -> None:
        write_stdout(text)


def _reads_a_log(part: Check | View) -> bool:
    return "run" not in part.commands


def write_stdout(text: str) -> bool:
    """Whether anyone still reads it."""
    try:
        sys.stdout.write(text)
        sys.stdout.flush()
    except BrokenPipeError:  # `| head` has seen enough; the exit status still tells the verdict
        return False
    except OSError as error:
        raise UsageError(f"cannot write to standard output: {error.strerror}.") from None
    return True


def _formatted(report: Json, form: str) -> str:
    if form == "json":
        return json.dumps(report, indent=2) + "\n"
    from accel_doctor.report import markdown, metrics

    return metrics.render(report) if form == "metrics" else markdown.render(report)
