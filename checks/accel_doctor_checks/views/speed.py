"""How fast each device computed under --deep."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Section, view
from accel_doctor.facts.torch import Smoke
from accel_doctor_checks.torch._smoke import problem


@view()
def speed(smoke: Smoke) -> Iterator[Section]:
    rows = [
        [
            result.device,
            f"skipped: {result.skipped}"
            if result.skipped
            else "failed"
            if problem(result)
            else "correct",
            f"{result.speedup:.1f}x the CPU" if result.speedup else "-",
        ]
        for result in smoke.results
    ]
    yield Section(columns=["Device", "Matmul and convolution", "Matmul speed"], rows=rows)
