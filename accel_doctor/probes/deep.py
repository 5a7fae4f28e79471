"""What only `--deep` may do: import extensions, and compute on the devices."""

from __future__ import annotations

from accel_doctor.api import Context, Json, Outcome, probe
from accel_doctor.facts.binaries import Binaries, CompiledPackage
from accel_doctor.facts.devices import Device
from accel_doctor.facts.nvidia import CudaPlatform, Visibility
from accel_doctor.facts.python import Interpreter, Packages
from accel_doctor.facts.torch import TorchBuild, TorchImport
from accel_doctor.knowledge.libraries import RUNTIME_ONLY
from accel_doctor.knowledge.packages import EXTENSIONS, IMPORTED_TOO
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
    context: Context,
    interpreter: Interpreter,
    packages: Packages,
    binaries: Binaries | None,
    imported: TorchImport | None,
) -> Json | Outcome:
    has_torch = "torch" in interpreter.modules
    skipped = _reason_to_skip(context, imported)
    if skipped and (has_torch or context.request.depth != "deep"):
        return skipped
    known = [
        name for name in (*COMPANIONS, *EXTENSIONS) if has_torch and name in interpreter.modules
    ]
    in_python = [name for name in IMPORTED_TOO if name in packages.installed]
    compiled = [
        module
        for package in (binaries.packages if binaries else ())
        if _may_be_imported(package, has_torch)
        for module in ([package.name] if package.name in package.modules else package.modules)
    ]
    waiting = list(dict.fromkeys([*known, *compiled, *(in_python if has_torch else ())]))
    natives = {**EXTENSIONS, **IMPORTED_TOO}
    runs = []
    while waiting:  # An extension that crashes the child must not hide the later ones.
        arguments = [f"{name}:{natives.get(name, '')}" for name in waiting]
        first = ["torch"] if has_torch else []
        runs.append(context.run_examined(script("extensions"), *first, *arguments))
        culprit = runs[-1]["step"]
        waiting = waiting[waiting.index(culprit) + 1 :] if culprit in waiting else []
    return {"runs": runs}


def _may_be_imported(package: CompiledPackage, has_torch: bool) -> bool:
    """What was installed from a folder may be the user's own code, which is never run."""
    is_imported_by_its_name = len(package.modules) == 1 or package.name in package.modules
    return (
        bool(package.libraries or package.numpy_1 or package.cpu_only)
        and is_imported_by_its_name
        and not package.is_local
        and package.name not in (*RUNTIME_ONLY, *EXTENSIONS, *COMPANIONS)
        and (has_torch or "torch" not in package.requires)
    )


@probe("smoke", patience="unlimited", only_deep=True)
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
        reason = must_leave_alone(gpu) if gpu else None
        runs[name] = {"skipped": reason} if reason else context.run_examined(script("smoke"), name)
    return {"runs": runs}


def must_leave_alone(gpu: Device) -> str | None:
    if gpu.health != "ok":
        return f"it is {gpu.health}"
    computing = gpu.is_computing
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
