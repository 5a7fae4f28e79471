"""How fast each device computed under --deep."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Section, view
from accel_doctor.facts.torch import Smoke, SmokeResult
from accel_doctor_checks.torch._smoke import smoke_problem


@view()
def speed(smoke: Smoke) -> Iterator[Section]:
    rows = [
        [
            result.device,
            _state(result),
            _speedup(result),
            _rate(result.matmul_tflops, "TFLOP/s"),
            _rate(result.copy_gb_s, "GB/s"),
        ]
        for result in smoke.results
    ]
    columns = ["Device", "Matmul and convolution", "Matmul speed", "Rate", "Copy from host"]
    yield Section(columns=columns, rows=rows)


def _rate(value: float | None, unit: str) -> str:
    return f"{value:.{1 if value >= 1 else 2}f} {unit}" if value else "-"


def _state(result: SmokeResult) -> str:
    if result.skipped:
        return f"skipped: {result.skipped}"
    return "failed" if smoke_problem(result) else "correct"


def _speedup(result: SmokeResult) -> str:
    return f"{result.speedup:.1f}x the CPU" if result.speedup else "-"
