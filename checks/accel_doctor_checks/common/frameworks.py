"""How much a finding on Paddle, TensorFlow or JAX matters beside the other frameworks."""

from __future__ import annotations

from collections.abc import Iterable

from accel_doctor.api import Finding, Outcome, Verdicts
from accel_doctor.facts.setup import Setup

NOT_CUDA = Outcome.not_applicable("this is not a CUDA build")


def softened(framework: str, setup: Setup, verdicts: Iterable[Finding | Outcome]) -> Verdicts:
    """Beside a framework that uses the accelerator, this one may be a mere dependency."""
    users = setup.accelerated
    for verdict in verdicts:
        if isinstance(verdict, Finding) and verdict.severity != "info" and users - {framework}:
            verdict = verdict._replace(severity="warning" if framework in users else "info")
        yield verdict
