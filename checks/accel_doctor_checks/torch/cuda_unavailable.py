"""torch.cuda-unavailable: torch cannot start CUDA, though the driver works."""

from __future__ import annotations

from accel_doctor.api import Outcome, Rule, Verdicts, check
from accel_doctor.facts.nvidia import CudaPlatform
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.torch import TorchBuild, TorchImport
from accel_doctor_checks.common.torch_fixes import reinstall_fix
from accel_doctor_checks.torch._builds import NOT_CUDA

RULE = Rule(
    "torch.cuda-unavailable",
    "torch cannot start CUDA, though the driver works",
    symptom="torch.cuda.is_available() is False, with a warning.",
    cause="Something in torch's own process gets between it and the driver. The warning is the "
    "lead.",
    fix="Look up the code in the warning with `accel-doctor explain`, or reinstall torch.",
    explains=("torch.smoke-failed",),
    last_resort=True,
)


@check(RULE)
def on_this_machine(
    torch: TorchBuild, platform: CudaPlatform, imported: TorchImport, setup: Setup
) -> Verdicts:
    if torch.backend != "cuda":
        yield NOT_CUDA
    elif imported.cuda_available:
        yield Outcome.passed("torch.cuda.is_available() is True")
    elif not platform.works:
        yield Outcome.not_applicable("CUDA does not start without torch either")
    # Error 801 is what a partial stand-in for the driver gives, and names no fault.
    elif not imported.cuda_complaint or "Error 801" in imported.cuda_complaint:
        yield Outcome.undetermined("torch did not say whether, or why not, it can use CUDA")
    else:
        yield RULE.error(
            "The driver lists GPUs, but torch cannot start CUDA.",
            [imported.cuda_complaint],
            reinstall_fix(setup),
        )
