"""Whether this environment ought to have torch."""

from __future__ import annotations

from accel_doctor.api import Outcome
from accel_doctor.facts.setup import Setup
from accel_doctor.knowledge.packages import OTHER_FRAMEWORKS


def wanted_but_absent(setup: Setup) -> Outcome | None:
    """None when torch is absent and should not be; else the outcome for a check about that."""
    modules = setup.interpreter.modules
    if "torch" in modules:
        return Outcome.passed("")
    if others := [name for name in OTHER_FRAMEWORKS if name in modules]:
        return Outcome.not_applicable(f"this environment uses {others[0]}")
    return None
