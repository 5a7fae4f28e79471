"""How fast each device computed under --deep."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Section, view
from accel_doctor.facts.torch import Smoke, SmokeResult
from accel_doctor_checks.torch._smoke import smoke_problem


@view()
def speed(smoke: Smoke) -> Iterator[Section]:
    rows = [[result.device, _state(result), _speedup(result)] for result in smoke.results]
    yield Section(columns=["Device", "Matmul and convolution", "Matmul speed"], rows=rows)


def _state(result: SmokeResult) -> str:
    if result.skipped:
        return f"skipped: {result.skipped}"
    return "failed" if smoke_problem(result) else "correct"


def _speedup(result: SmokeResult) -> str:
    return f"{result.speedup:.1f}x the CPU" if result.speedup else "-"
