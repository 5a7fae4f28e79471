"""The fixes that end leftovers and suspects."""

from __future__ import annotations

from collections.abc import Sequence

from accel_doctor.api import Fix
from accel_doctor.facts.processes import Process, Viewer


def reclaim_fix(processes: Sequence[Process], viewer: Viewer) -> Fix:
    """It uses `reclaim`, because `kill` would not notice that a pid has been reused."""
    others = sorted({process.user for process in processes if process.uid != viewer.uid})
    if not others:
        step = [*viewer.doctor, "reclaim", "--yes"]
        return Fix("end them; this checks each one again first", [step])
    step = [*viewer.as_root, "reclaim", "--yes", "--all-users"]
    return Fix(
        f"ask {', '.join(others)} to run `accel-doctor reclaim`, or end them as root", [step]
    )


def suspect_fix(process: Process, viewer: Viewer) -> Fix:
    description = f"only if nobody needs pid {process.pid} any more, end it"
    return Fix(description, [viewer.reclaiming(process)], "loses-work")
