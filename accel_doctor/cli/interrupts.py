"""Makes Ctrl-C, SIGTERM and SIGHUP unwind the command, so that its children and files go too."""

from __future__ import annotations

import signal
import sys


class Terminated(BaseException):
    """SIGTERM or SIGHUP arrived. A SystemExit would be caught by the guards around plugins."""

    def __init__(self, number: int) -> None:
        self.number = number


def unwind_on_signals() -> None:
    sys.unraisablehook = _raise_again
    for name in "SIGTERM", "SIGHUP":
        # One that the caller ignores, as nohup does, stays ignored.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), _terminate)


def signal_behind(error: BaseException | None) -> int | None:
    """The signal that led to this error. Python and its libraries may wrap ours in another."""
    while error is not None:
        if isinstance(error, KeyboardInterrupt):
            return signal.SIGINT
        if isinstance(error, Terminated):
            return error.number
        error = error.__context__
    return None


def _terminate(number: int, _frame: object) -> None:
    raise Terminated(number)


def _raise_again(discarded: sys.UnraisableHookArgs) -> None:
    """Python discards an exception in a finalizer, and every import ends with one of those.

    Raising from this hook would be discarded too, so the next function call does it. Python
    removes a profile function once it has raised.
    """
    error = discarded.exc_value
    if error is None or not signal_behind(error):
        sys.__unraisablehook__(discarded)
        return

    def raise_at_a_call(_frame: object, event: str, _argument: object) -> None:
        if event in ("call", "c_call"):
            raise error

    sys.setprofile(raise_at_a_call)
