"""The options that several commands share.

Typer evaluates annotations, so a module that declares options writes `Optional[X]`, which Python
3.9 understands, and does not import `annotations` from `__future__`.
"""

import inspect
from collections.abc import Callable
from enum import Enum
from typing import Annotated, Any, NamedTuple, Optional

from typer import BadParameter, Option

from accel_doctor.cli.completion import finding_ids

LARGEST_NUMBER = 10**9


def check_seconds(seconds: Optional[float]) -> Optional[float]:
    """Typer's own `min` and `max` let nan through."""
    if seconds is not None and not 0 < seconds < 1e6:
        raise BadParameter(f"a time limit is a positive number of seconds, not {seconds:g}.")
    return seconds


def check_new_file(path: Optional[str]) -> Optional[str]:
    """Typer would write `-o --json` to a file named `--json`, and `-o=a.json` to `=a.json`."""
    if path and path.startswith("--"):
        raise BadParameter(f"a file name is expected, not {path}.")
    return path and path.removeprefix("=")


Python = Annotated[Optional[str], Option(metavar="EXE", help="The interpreter to examine.")]
TargetPid = Annotated[
    Optional[int],
    Option(
        "--pid",
        metavar="PID",
        min=1,
        max=LARGEST_NUMBER,
        help="Use this process's interpreter and environment.",
    ),
]
Timeout = Annotated[
    float,
    Option(metavar="SECONDS", callback=check_seconds, help="The most that a hung driver may cost."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
NoRedact = Annotated[bool, Option("--no-redact", help="Keep real names in JSON and Markdown.")]


class FailOn(str, Enum):
    ERROR = "error"
    WARNING = "warning"
    NEVER = "never"


class ReportOptions(NamedTuple):
    """The options of every command that produces a report."""

    as_json: AsJson = False
    as_markdown: Annotated[bool, Option("--markdown", help="Print Markdown for a ticket.")] = False
    output: Annotated[
        Optional[str],
        Option(
            "-o",
            "--output",
            metavar="FILE",
            callback=check_new_file,
            help="Also write the report here: Markdown for .md, metrics for .prom, else JSON. "
            "{host} is expanded.",
        ),
    ] = None
    ignore: Annotated[
        Optional[list[str]],
        Option(metavar="ID", autocompletion=finding_ids, help="Silence this finding or group."),
    ] = None
    fail_on: Annotated[FailOn, Option(help="The level that makes the exit status 1.")] = (
        FailOn.ERROR
    )
    no_redact: NoRedact = False
    verbose: Annotated[
        bool, Option("-v", "--verbose", help="List every check, and the ML packages.")
    ] = False
    one_line: Annotated[
        bool, Option("--one-line", help="Print only the cause, as a reason to drain a node.")
    ] = False


def with_report_options(command: Callable[..., int]) -> Callable[..., int]:
    """Offers each field of ReportOptions as an option, and passes them as the first argument."""

    def run_command(**values: Any) -> int:
        options = ReportOptions(*(values.pop(name) for name in ReportOptions._fields))
        return command(options, **values)

    _, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(ReportOptions).parameters.values()
    run_command.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    return run_command
