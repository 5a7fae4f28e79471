"""device.compute-mode: the GPU's compute mode lets no new job start."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import Visibility

RULE = Rule(
    "device.compute-mode",
    "The GPU's compute mode lets no new job start",
    symptom='"CUDA-capable device(s) is/are busy or unavailable" at the first tensor.',
    cause="The mode is Prohibited, or it is Exclusive_Process and a process has the GPU.",
    fix="Choose another GPU, or have the mode set to Default.",
    ignore_when="The process is your own job, or an MPS server. So that case is only info.",
    sources="NVIDIA's nvml.h and cuda.h.",
    explains=("torch.smoke-failed",),
    listed_after=("device.lost", "device.permission"),
)


@check(RULE)
def on_this_machine(visibility: Visibility, host: Host) -> Verdicts:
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
        yield RULE.error(f"{gpu.label} allows no job.", ["Its compute mode is Prohibited."], fix)
    elif gpu.exclusive and holders:
        summary = f"{gpu.label} is in exclusive mode, and pid {holders[0]} has it."
        yield RULE.info(summary, [], Fix("wait for that job, or choose another GPU"))
