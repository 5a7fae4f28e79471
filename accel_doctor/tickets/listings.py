"""The listings of nvidia-smi, whose lines repeat for each GPU and yet all count."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from accel_doctor.facts.tickets import Ticket
from accel_doctor.parsers.tickets import gpu_health, smi_query

# How the part about one GPU starts, and how long it can be before its list of supported clocks.
_STARTS = {b"GPU 0000": 20 << 10, b"<gpu id=": 20 << 10, b"(UUID: GPU-": 2 << 10}
_BEFORE_BYTES = 500
_MOST_GPUS, _MOST_LINES = 32, 5000


def listing_lines(text: str) -> set[int]:
    """The numbers of the lines of a cleaned text that the readers of these listings use."""
    signs = [smi_query.LINE] if smi_query.may_be_in(text) else []
    signs += [gpu_health.NVLINK_LINE] if "(UUID: GPU-" in text else []
    ticket = Ticket(text if signs else "")
    return {place.start for sign in signs for place in islice(ticket.places(sign), _MOST_LINES)}


class Listings:
    """Finds the first of them in a large log, one block after another."""

    def __init__(self) -> None:
        self._found = dict.fromkeys(_STARTS, 0)

    def spans_in(self, data: bytes) -> Iterator[tuple[int, int]]:
        for start, length in _STARTS.items():
            at = -1
            while self._found[start] < _MOST_GPUS and (at := data.find(start, at + 1)) >= 0:
                self._found[start] += 1
                yield at - _BEFORE_BYTES, at + length
