"""Reads a process's samples as a leak, as copy-on-read, or as neither."""

from __future__ import annotations

from typing import Literal, NamedTuple

from accel_doctor.facts.loaders import Series, Track

_LEAST_LEAK_MIB, _LEAST_COPIED_MIB = 4, 12
# A stretch that adds less than this share of the whole growth counts as flat.
_STILL_RISING = 0.1


class Growth(NamedTuple):
    pid: int
    kind: Literal["leak", "copying", "copied"]  # the last has levelled off
    mib: float
    mib_per_s: float


def is_long_enough(track: Track) -> bool:
    return len(track.allocated) >= 8


def _floors(series: Series, parts: int) -> list[tuple[float, float]]:
    """The lowest sample of each stretch, since batches come and go above a floor."""
    edges = [len(series) * n // parts for n in range(parts + 1)]
    stretches = (series[start:end] for start, end in zip(edges, edges[1:]) if end > start)
    return [(s[0][0], min(mib for _, mib in s)) for s in stretches]


def _steady_rate(floors: list[tuple[float, float]]) -> float:
    """In MiB a second. It is 0 unless every stretch rises, since a single step is a warm-up."""
    total = floors[-1][1] - floors[0][1]
    rises = [later[1] - earlier[1] for earlier, later in zip(floors, floors[1:])]
    steady = len(rises) > 1 and total > 0 and min(rises) >= _STILL_RISING * total
    return total / (floors[-1][0] - floors[0][0]) if steady else 0


def growth(track: Track) -> Growth | None:
    if not is_long_enough(track):
        return None
    floors = _floors(track.allocated, 4)
    allocated = floors[-1][1] - floors[0][1]
    if allocated >= _LEAST_LEAK_MIB and (rate := _steady_rate(floors)):
        return Growth(track.pid, "leak", allocated, rate)
    if len(track.charged) < 2:
        return None
    # Copying a shared page charges it to this process, and allocates nothing.
    copied = track.charged[-1][1] - track.charged[0][1]
    copied -= max(track.allocated[-1][1] - track.allocated[0][1], 0)
    if copied < _LEAST_COPIED_MIB:
        return None
    rate = _steady_rate(_floors(track.charged, min(len(track.charged), 4)))
    return Growth(track.pid, "copying" if rate else "copied", copied, rate)
