"""CUDA that does not start although the driver is in place."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Verdicts, check
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import Visibility
from accel_doctor_checks.device_rules import COMPUTE_MODE


@check(COMPUTE_MODE)
def compute_mode(visibility: Visibility, host: Host) -> Verdicts:
    """The mode bites when a context is made, which only --deep does."""
    gpu = next(iter(visibility.visible), None)
    if not gpu or gpu.exclusive is None:
        yield Outcome.undetermined("the mode of the GPU that a job would use is unknown")
        return
    step = host.as_root("nvidia-smi", "-i", str(gpu.uuid or gpu.number), "--compute-mode=DEFAULT")
    fix = Fix(
        "allow jobs on it" + " from the host" * bool(host.container), [step], "changes-system"
    )
    holders = [process.pid for process in gpu.processes if not process.graphics]
    if gpu.prohibited:
        yield COMPUTE_MODE.error(
            f"{gpu.label} allows no job.", ["Its compute mode is Prohibited."], fix
        )
    elif gpu.exclusive and holders:
        summary = f"{gpu.label} is in exclusive mode, and pid {holders[0]} has it."
        yield COMPUTE_MODE.info(summary, [], Fix("wait for that job, or choose another GPU"))
