"""Runs one check on each installed framework, and weighs what it finds."""

from __future__ import annotations

from collections.abc import Iterable

from accel_doctor.api import Finding, Outcome, Verdicts
from accel_doctor.facts.frameworks import Framework
from accel_doctor.facts.setup import Setup

NOT_CUDA = Outcome.not_applicable("this is not a CUDA build")


def weighed(framework: Framework, setup: Setup, verdicts: Iterable[Finding | Outcome]) -> Verdicts:
    """Beside a framework that uses the accelerator, this one may be a mere dependency."""
    users = setup.accelerated
    for verdict in verdicts:
        if isinstance(verdict, Finding) and verdict.severity != "info" and users - {framework.name}:
            verdict = verdict._replace(severity="warning" if framework.name in users else "info")
        yield verdict
