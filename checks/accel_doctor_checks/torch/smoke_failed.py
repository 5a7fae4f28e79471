"""torch.smoke-failed: a device fails a small computation, or gets it wrong."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.torch import Smoke
from accel_doctor_checks.common.device_fixes import read_the_log
from accel_doctor_checks.common.torch_fixes import reinstall_fix
from accel_doctor_checks.torch._smoke import smoke_problem

RULE = Rule(
    "torch.smoke-failed",
    "A device fails a small computation, or gets it wrong",
    symptom="CUDA, cuBLAS or cuDNN errors at the first step of any model, or NaN from the start.",
    cause="A matmul and a convolution, with their gradients, did not match the CPU's. If every "
    "device fails, suspect the install; if one does, that card.",
    fix="Mend the finding above it, if there is one. Otherwise reinstall torch, or reset the card.",
)


@check(RULE)
def on_this_machine(smoke: Smoke, setup: Setup) -> Verdicts:
    for result in smoke.results:
        if result.skipped:
            yield Outcome.undetermined(f"{result.device} was left alone: {result.skipped}")
    failed = [result for result in smoke.results if smoke_problem(result)]
    if not failed:
        yield Outcome.passed(f"computed on {', '.join(result.device for result in smoke.results)}")
        return
    if any(not result.skipped and result not in failed for result in smoke.results):
        # Another device works, so the install is sound.
        fixes = [
            read_the_log(setup.host, "use the devices that work, and read what the driver logged"),
            Fix("if the card fails again when it is idle, reset it or reboot", risk="loses-work"),
        ]
    else:
        fixes = [reinstall_fix(setup)]
    yield RULE.error(
        f"A matmul and a convolution fail on {', '.join(result.device for result in failed)}.",
        [f"{result.device}: {smoke_problem(result)}" for result in failed],
        *fixes,
    )
