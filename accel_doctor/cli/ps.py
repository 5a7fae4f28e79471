"""The `ps` command."""

import re
import sys
import time
from typing import Annotated, Any, Optional

from typer import Option
from typer.core import TyperCommand

from accel_doctor.cli.options import ReportOptions, Timeout, check_seconds, with_report_options
from accel_doctor.cli.reporting import Reporter, write_stdout
from accel_doctor.engine.context import Request
from accel_doctor.engine.limits import DEFAULT_TIMEOUT_S, Limits
from accel_doctor.engine.model import UsageError
from accel_doctor.engine.runner import Runner
from accel_doctor.engine.target import choose_target
from accel_doctor.report.terminal import Screen

_USUAL_PAUSE_S = "2"
_CLEAR_SCREEN = "\x1b[H\x1b[2J"


class _WatchMayStandAlone(TyperCommand):
    """Typer has no option whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--watch" in args:
            after = args.index("--watch") + 1
            if re.match(r"$|-\D", "".join(args[after : after + 1])):
                args = [*args[:after], _USUAL_PAUSE_S, *args[after:]]
        return super().parse_args(ctx, args)


COMMAND_CLASS = _WatchMayStandAlone


class _Watcher(Reporter):
    """Each report takes the place of the last on a terminal, and follows it in a pipe."""

    has_a_reader = True

    def _print(self, text: str) -> None:
        start = _CLEAR_SCREEN if Screen.of(sys.stdout).colour else ""
        self.has_a_reader = write_stdout(f"{start}{time.strftime('%H:%M:%S')}\n{text}\n")


@with_report_options
def main(
    options: ReportOptions,
    watch: Annotated[
        Optional[float],
        Option(
            metavar="[SECONDS]",
            callback=check_seconds,
            help=f"Look again after each pause, until Ctrl-C. Default: {_USUAL_PAUSE_S} seconds.",
        ),
    ] = None,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
) -> int:
    target = choose_target()
    if watch is None:
        return Reporter(options, "ps").diagnose(Request("ps"), target, Runner(Limits(timeout)))
    if options.as_json or options.as_markdown:
        raise UsageError("--watch prints tables. With -o FILE it keeps a report up to date.")
    watcher = _Watcher(options, "ps")
    while True:
        limits = Limits(timeout)
        status = watcher.diagnose(Request("ps"), target, Runner(limits))
        # Each further look at a hung driver could leave another process that cannot be killed.
        if limits.driver_hung or not watcher.has_a_reader:
            return status
        time.sleep(watch)
