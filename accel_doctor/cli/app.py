"""The commands, and what each way of ending means for the exit status."""

import io
import os
import re
import sys
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from accel_doctor import __version__
from accel_doctor.engine.model import UsageError
from accel_doctor.report.text import printable

# The commands, under the question that each answers. Each is a module of this package, whose `main`
# declares the parameters. It may name a subclass of TyperCommand as its `COMMAND_CLASS`.
_QUESTIONS = {
    "Why does my job fail, or not use the GPU? Is a GPU sick?": {
        "run": "Diagnose this machine. With -- COMMAND, run that job and diagnose it if it fails. "
        "With --hardware, judge only driver, devices and fabric.",
        "triage": "Diagnose one ticket: pasted text, a log, or a saved report.",
    },
    "Where did the memory go?": {
        "ps": "Show who holds each device, how busy and hot it is, and whether memory has leaked.",
        "reclaim": "End proven leftovers, or the suspects named. Without --yes, only show them.",
        "dataloader": "Find why DataLoader workers die, and how many this machine can afford.",
    },
    "Why do the ranks hang, and which node is the odd one?": {
        "ranks": "Show where each rank of a live job is, and which one is stuck.",
        "allreduce": "Run a real collective, alone or under torchrun or srun, and say where it "
        "fails.",
        "compare": "Show what differs between saved reports, and which is the odd one out.",
    },
    "Will this file load here?": {
        "checkpoint": "Tell whether a checkpoint will load here, and write a portable copy.",
    },
    "What does this mean?": {
        "explain": "Explain a variable, a finding id, an Xid, a CUDA error code or an error text.",
        "checks": "List the rules.",
        "schema": "Print the report's JSON Schema.",
    },
}
_COMMANDS = {name: text for group in _QUESTIONS.values() for name, text in group.items()}

# Plain help, so that rich is not imported, and Python's own tracebacks, which show no locals.
_SETTINGS: dict[str, Any] = {"rich_markup_mode": None, "pretty_exceptions_enable": False}
_ANSWERED_BY_TYPER = {"-h", "--help", "--version", "--install-completion", "--show-completion"}
# Click's UsageError. Typer does not export it, and newer releases have their own copy of click.
_ParseError: Any = typer.BadParameter.__base__


class _LazyCommands(TyperGroup):
    """Imports a command's module only when that command is asked for."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"{__package__}.{cmd_name}")
        command_class = getattr(module, "COMMAND_CLASS", None)
        single = typer.Typer(add_completion=False, **_SETTINGS)
        single.command(cmd_name, cls=command_class, help=_COMMANDS[cmd_name])(module.main)
        return typer.main.get_command(single)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            from accel_doctor.engine.registry import did_you_mean

            hint = did_you_mean(args[0], _COMMANDS) or " `accel-doctor --help` lists them."
            raise UsageError(f"there is no command {args[0]!r}.{hint}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _COMMANDS))
        for question, commands in _QUESTIONS.items():
            formatter.write(f"\n{question}\n")
            with formatter.indentation():
                formatter.write_dl([(name.ljust(width), text) for name, text in commands.items()])


app = typer.Typer(
    cls=_LazyCommands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="`accel-doctor COMMAND --help` lists a command's options.",
    **_SETTINGS,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"accel-doctor {__version__}")
        raise typer.Exit


@app.callback()
def _main_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Find out why a training job cannot use its accelerator.

    Start with `accel-doctor run`.
    """


def invoke(arguments: list[str]) -> int:
    """Runs one command line, and returns its exit status."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # The caller closed it, and wants only the exit status.
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _dispatch(arguments)
    except UsageError as error:
        first, *rest = [printable(str(error)), *map(printable, error.advice)]
        print(f"accel-doctor: {first}", *rest, sep="\n", file=sys.stderr)
        return 2
    finally:
        for stream in sys.stdout, sys.stderr:
            with suppress(OSError, AttributeError):
                stream.flush()


def _dispatch(arguments: list[str]) -> int:
    command = typer.main.get_command(app)
    try:
        # On Windows, typer expands patterns and variables in sys.argv, but not in a list like this.
        status = command.main(arguments or ["--help"], "accel-doctor", standalone_mode=False)
    except _ParseError as error:
        message = " ".join(error.format_message().split())
        message = re.sub(r"valid int(?:eger)? range", "whole number", message)
        full_stop = "" if message.endswith((".", "?")) else "."
        name = f" {arguments[0]}" if arguments[0] in _COMMANDS else ""
        raise UsageError(f"{message}{full_stop} See `accel-doctor{name} --help`.") from None
    except OSError as error:
        if _ANSWERED_BY_TYPER.isdisjoint(arguments or ["--help"]):
            raise
        place = error.filename or "standard output"
        raise UsageError(f"cannot write to {place}: {error.strerror}.") from None
    except SystemExit as ending:
        # Typer ends with status 1 when `--help | head` has seen enough.
        status = 0 if isinstance(ending.__context__, BrokenPipeError) else ending.code
    return status if isinstance(status, int) else 0
