"""Whether a device computed correctly under --deep."""

from __future__ import annotations

from accel_doctor.facts.torch import SmokeResult

# TF32, which convolutions use by default, errs by about 1e-3.
_TOLERANCE = 1e-2


def smoke_problem(result: SmokeResult) -> str | None:
    """What went wrong on this device, or None."""
    if result.failure or result.relative_error <= _TOLERANCE:
        return result.failure
    return f"its results differ from the CPU's by a relative error of {result.relative_error:.2g}"
