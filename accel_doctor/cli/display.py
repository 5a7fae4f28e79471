"""Shows progress on a terminal, in lines that are redrawn and finally erased."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from accel_doctor.report.terminal import Screen
from accel_doctor.report.text import printable

if TYPE_CHECKING:
    from rich.live import Live

# Work that ends sooner shows nothing, and does not pay for importing rich.
_DELAY_S = 0.3


class Display:
    def __init__(self) -> None:
        self._enabled = Screen.of(sys.stderr).colour
        self._started = time.monotonic()
        self._live: Live | None = None

    def show(self, lines: Sequence[str]) -> None:
        if not self._enabled or time.monotonic() - self._started < _DELAY_S:
            return
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        if self._live is None:
            self._spinner = Spinner("line")
            self._live = Live(
                console=Console(file=sys.stderr),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
        frame = self._spinner.render(time.monotonic())
        # A Text is never read as markup. Its lines are cut, so that a chart keeps to one row.
        text = Text(f"{frame} " + "\n".join(map(printable, lines)), no_wrap=True, overflow="crop")
        self._live.update(text, refresh=True)

    def clear(self) -> None:
        if self._live is not None:
            # Rich draws once more as it stops, and could not erase lines that scroll away.
            self._live.update("")
            self._live.stop()
            self._live = None
