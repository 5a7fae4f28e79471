"""Whether each device really computes, under `--deep`."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Fix, Outcome, Rule, Section, Verdicts, check, view
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.torch import Smoke, SmokeResult
from accel_doctor_checks.common.device_fixes import read_the_log
from accel_doctor_checks.common.torch_fixes import reinstall_fix

SMOKE_FAILED = Rule(
    "torch.smoke-failed",
    "A device fails a small computation, or gets it wrong",
    symptom="CUDA, cuBLAS or cuDNN errors at the first step of any model, or NaN from the start.",
    cause="A matmul and a convolution, with their gradients, did not match the CPU's. If every "
    "device fails, suspect the install; if one does, that card.",
    fix="Mend the finding above it, if there is one. Otherwise reinstall torch, or reset the card.",
)
# TF32, which convolutions use by default, errs by about 1e-3.
_TOLERANCE = 1e-2


def _problem(result: SmokeResult) -> str | None:
    if result.failure or result.relative_error <= _TOLERANCE:
        return result.failure
    return f"its results differ from the CPU's by a relative error of {result.relative_error:.2g}"


@check(SMOKE_FAILED)
def smoke_failed(smoke: Smoke, setup: Setup) -> Verdicts:
    for result in smoke.results:
        if result.skipped:
            yield Outcome.undetermined(f"{result.device} was left alone: {result.skipped}")
    failed = [result for result in smoke.results if _problem(result)]
    if not failed:
        yield Outcome.passed(f"computed on {', '.join(result.device for result in smoke.results)}")
        return
    others_work = any(not result.skipped and result not in failed for result in smoke.results)
    card = [
        read_the_log(setup.host, "use the devices that work, and read what the driver logged"),
        Fix("if the card fails again when it is idle, reset it or reboot", risk="loses-work"),
    ]
    yield SMOKE_FAILED.error(
        f"A matmul and a convolution fail on {', '.join(result.device for result in failed)}.",
        [f"{result.device}: {_problem(result)}" for result in failed],
        *(card if others_work else [reinstall_fix(setup)]),
    )


@view()
def speed(smoke: Smoke) -> Iterator[Section]:
    rows = [
        [
            result.device,
            f"skipped: {result.skipped}"
            if result.skipped
            else "failed"
            if _problem(result)
            else "correct",
            f"{result.speedup:.1f}x the CPU" if result.speedup else "-",
        ]
        for result in smoke.results
    ]
    yield Section(columns=["Device", "Matmul and convolution", "Matmul speed"], rows=rows)
