"""Whether a loader that has not started yet will fit."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Section, view
from accel_doctor_checks.dataloader._plan import Plan


@view(commands=("dataloader",))
def arithmetic(plan: Plan) -> Iterator[Section]:
    shm = plan.shm_sum() if plan.workers else "With no workers, /dev/shm is not used."
    yield Section([shm, plan.memory_sum()])
