"""What only `--deep` may do: import extensions, and compute on the devices."""

from __future__ import annotations

from accel_doctor.api import Context, Json, Outcome, probe
from accel_doctor.facts.devices import Device
from accel_doctor.facts.nvidia import CudaPlatform, Visibility
from accel_doctor.facts.python import Interpreter
from accel_doctor.facts.torch import TorchBuild, TorchImport
from accel_doctor.knowledge.packages import EXTENSIONS
from accel_doctor.knowledge.torch_builds import COMPANIONS
from accel_doctor.probes.children import script

# Our context and libraries take about 1 GiB, which must not cost a running job its last memory.
_NEEDED_FREE_MIB = 2048


def _reason_to_skip(context: Context, imported: TorchImport | None) -> Outcome | None:
    if context.request.depth != "deep":
        return Outcome.not_applicable("only with --deep")
    if not imported or imported.error:
        return Outcome.undetermined("torch does not import")
    return None


@probe("extensions", patience="unlimited")
def extensions(
    context: Context, interpreter: Interpreter, torch: TorchBuild, imported: TorchImport | None
) -> Json | Outcome:
    if skipped := _reason_to_skip(context, imported):
        return skipped
    waiting = [name for name in (*COMPANIONS, *EXTENSIONS) if name in interpreter.modules]
    runs = []
    while waiting:  # An extension that crashes the child must not hide the later ones.
        arguments = [f"{name}:{EXTENSIONS.get(name, '')}" for name in waiting]
        runs.append(context.run_examined(script("extensions"), *arguments))
        culprit = runs[-1]["step"]
        waiting = waiting[waiting.index(culprit) + 1 :] if culprit in waiting else []
    return {"runs": runs}


@probe("smoke", patience="unlimited")
def smoke(
    context: Context,
    torch: TorchBuild,
    imported: TorchImport | None,
    platform: CudaPlatform | None,
    visibility: Visibility | None,
) -> Json | Outcome:
    if skipped := _reason_to_skip(context, imported):
        return skipped
    if torch.backend not in ("cuda", "cpu"):
        return Outcome.undetermined(f"computing is not tried with a {torch.backend} build")
    devices: dict[str, Device | None] = {"cpu": None}
    if torch.backend == "cuda" and platform and visibility:
        if not (platform.works and imported and imported.cuda_available):
            return Outcome.undetermined("torch cannot reach the GPUs")
        devices = {f"cuda:{logical}": gpu for logical, gpu in enumerate(visibility.visible)}
    runs = {}
    # Each device gets its own child, because a CUDA error spoils the whole process.
    for name, gpu in devices.items():
        reason = _must_leave_alone(gpu) if gpu else None
        runs[name] = {"skipped": reason} if reason else context.run_examined(script("smoke"), name)
    return {"runs": runs}


def _must_leave_alone(gpu: Device) -> str | None:
    if gpu.health != "ok":
        return f"it is {gpu.health}"
    computing = any(not process.graphics for process in gpu.processes)
    if gpu.exclusive and computing:
        return "another job has it in exclusive mode"
    if gpu.partitions:
        return "the free memory of a MIG instance is unknown, and a running job may need it"
    if gpu.free_mib is None and (computing or not gpu.processes_complete):
        return "its free memory is unknown, and a running job may need it"
    in_use = computing or (gpu.used_mib or 0) > _NEEDED_FREE_MIB
    if in_use and gpu.free_mib is not None and gpu.free_mib < _NEEDED_FREE_MIB:
        return f"only {gpu.free_mib} MiB are free, and a running job may need them"
    return None
