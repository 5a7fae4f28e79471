"""The commands, and what each way of ending means for the exit status."""

from __future__ import annotations

import io
import os
import sys
from contextlib import suppress
from importlib import import_module

from accel_doctor import __version__
from accel_doctor.cli.options import Parser
from accel_doctor.engine.model import UsageError
from accel_doctor.engine.registry import did_you_mean
from accel_doctor.report.text import printable

# Each is a module here with `declare(parser)` and `main(given)`. Only the one asked for is loaded.
_COMMANDS = {
    "run": "Diagnose this machine: the root cause first, then its fix.",
    "explain": "Explain a variable, a finding id, an Xid, a CUDA error code or an error text.",
    "ps": "Show who holds each device, and whether its memory has leaked.",
    "reclaim": "End proven leftovers, or the suspects named. Without --yes, only show them.",
    "dataloader": "Find why DataLoader workers die, and how many this machine can afford.",
    "checkpoint": "Tell whether a checkpoint will load here, and write a portable copy.",
    "triage": "Diagnose one ticket: pasted text, a log, or a saved report.",
    "compare": "Show what differs between saved reports, and which is the odd one out.",
    "checks": "List the rules.",
    "schema": "Print the report's JSON Schema.",
}


def _overview() -> str:
    return "\n".join(
        [
            "Usage: accel-doctor COMMAND [OPTIONS]\n",
            "Find out why a training job cannot use its accelerator. Start with `accel-doctor "
            "run`.\n",
            *(f"  {name:<12}{summary}" for name, summary in _COMMANDS.items()),
            "\n`accel-doctor COMMAND --help` lists its options, and --version prints the version.",
        ]
    )


def _dispatch(name: str = "--help", *arguments: str) -> int:
    if name in ("-h", "--help", "--version"):
        print(f"accel-doctor {__version__}" if name == "--version" else _overview())
        return 0
    if name not in _COMMANDS:
        hint = did_you_mean(name, _COMMANDS) or " `accel-doctor --help` lists them."
        raise UsageError(f"there is no command {name!r}.{hint}")
    command = import_module(f"{__package__}.{name}")
    parser = Parser(f"accel-doctor {name}", description=_COMMANDS[name], allow_abbrev=False)
    command.declare(parser)
    return command.main(parser.read(arguments)) or 0


def invoke(arguments: list[str]) -> int:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the caller, who wants only the exit status
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch(*arguments)
    except BrokenPipeError:  # `--help | head` has seen enough
        status = 0
    except SystemExit as leaving:
        status = leaving.code if isinstance(leaving.code, int) else 0
    except UsageError as error:
        first, *rest = [printable(str(error)), *map(printable, error.advice)]
        print(f"accel-doctor: {first}", *rest, sep="\n", file=sys.stderr)
        status = 2
    finally:
        for stream in sys.stdout, sys.stderr:
            with suppress(OSError, AttributeError):
                stream.flush()
    return status
