"""What happened in the children that imported torch or loaded its libraries."""

from __future__ import annotations

import posixpath
import re

from accel_doctor.api import Json, Outcome, child_failure, parser
from accel_doctor.facts.python import Interpreter
from accel_doctor.facts.torch import (
    CleanImport,
    Cudnn,
    CudnnLoad,
    ExtensionImports,
    ForeignLibrary,
    Smoke,
    SmokeResult,
    TorchBuild,
    TorchImport,
    TorchLibraries,
)
from accel_doctor.knowledge import cuda, nccl


@parser("torch_import")
def torch_import(capture: Json, interpreter: Interpreter) -> TorchImport | Outcome:
    if not interpreter.modules.get("torch", "").endswith("__init__.py"):
        return Outcome.not_applicable("torch is not installed")
    values, ended = capture["values"], child_failure(capture)
    errors, libraries = values.get("errors", {}), tuple(values.get("libraries", ()))
    if not values.get("imported"):
        if capture["status"] == "timeout":
            return Outcome.undetermined(f"import torch gave {ended}; see --import-timeout")
        return TorchImport(errors.get("import") or ended or "", capture["output"], libraries)
    complaints = [*values.get("cuda_warnings", ()), errors.get("cuda_available", "")]
    if ended and capture["status"] != "timeout":
        complaints.append(f"{capture['step']}: {ended}")
    return TorchImport(
        error=None,
        output=capture["output"],
        libraries=libraries,
        archs=tuple(values.get("archs", ())),
        numpy_error=errors.get("numpy"),
        cudnn_compiled=tuple(values.get("cudnn_compile_version", ())),
        cudnn_runtime=tuple(values.get("cudnn_runtime_version", ())),
        cuda_available=values.get("cuda_available"),
        cuda_complaint="\n".join(filter(None, complaints)),
        nccl_built_with=tuple(values.get("nccl_built_with") or ()),
        nccl_loaded=nccl.version_of(values["nccl_loaded"]) if values.get("nccl_loaded") else (),
        backends=tuple(values["backends"]) if "backends" in values else None,
    )


def suspects_of(failed: TorchImport, libraries: TorchLibraries) -> tuple[ForeignLibrary, ...]:
    """The foreign files that a failed import points at; all of them when it points at none."""
    if failed.error is None or "No module named" in failed.error:
        return ()

    def named(library: ForeignLibrary) -> bool:
        stem = posixpath.basename(library.path).partition(".")[0]
        symbol = rf"undefined symbol: _*{re.escape(stem[3:])}"
        return bool(re.search(rf"{re.escape(stem)}\.so|{symbol}", failed.error or ""))

    blamed = [library for library in libraries.foreign if library.path in failed.error]
    blamed = blamed or [library for library in libraries.foreign if named(library)]
    return tuple(blamed or libraries.foreign)


@parser("torch_clean_import")
def clean_import(capture: Json, first: TorchImport, libraries: TorchLibraries) -> CleanImport:
    return CleanImport(suspects_of(first, libraries), bool(capture["values"].get("imported")))


@parser("cudnn")
def cudnn_load(capture: Json) -> CudnnLoad | Outcome:
    values = capture["values"]
    if not values.get("cudnn_version"):
        return Outcome.undetermined(f"cuDNN did not load on its own: {child_failure(capture)}")
    version = cuda.decode_cudnn_version(values["cudnn_version"])
    return CudnnLoad(version, tuple(values.get("libraries", ())))


@parser()
def cudnn(
    torch: TorchBuild,
    libraries: TorchLibraries,
    imported: TorchImport | None,
    alone: CudnnLoad | None,
) -> Cudnn | Outcome:
    """Ground truth first: torch's own process, then cuDNN loaded alone, then its files."""
    if torch.backend != "cuda":
        return Outcome.not_applicable("this torch is not a CUDA build")
    contested = any("libcudnn" in library.path for library in libraries.foreign)
    loaded: tuple[str, ...] = ()
    if imported and imported.cudnn_runtime:
        runtime, loaded = imported.cudnn_runtime, imported.libraries
    elif alone:
        runtime, loaded = alone.version, alone.libraries
    else:
        runtime = () if contested else libraries.cudnn_on_disk
    compiled = (imported.cudnn_compiled if imported else ()) or torch.cudnn
    if len(runtime) < 2 or len(compiled) < 2:
        return Outcome.undetermined("torch's files do not tell both cuDNN versions")
    foreign = (lib for lib in libraries.foreign if "libcudnn" in posixpath.basename(lib.path))
    return Cudnn(compiled, runtime, tuple(lib for lib in foreign if lib.real_path in loaded))


@parser("extensions")
def extension_imports(capture: Json) -> ExtensionImports | Outcome:
    errors: dict[str, str | None] = {}
    for run in capture["runs"]:
        errors.update(run["values"].get("errors", {}))
        if ended := child_failure(run):
            if run["step"] in (None, "torch"):
                return Outcome.undetermined(f"torch did not import a second time: {ended}")
            errors[run["step"]] = ended
    return ExtensionImports(errors)


@parser("smoke")
def smoke(capture: Json) -> Smoke:
    return Smoke(tuple(_smoke_result(device, run) for device, run in capture["runs"].items()))


def _smoke_result(device: str, run: Json) -> SmokeResult:
    if "skipped" in run:
        return SmokeResult(device, skipped=run["skipped"])
    values, ended = run["values"], child_failure(run)
    if ended and run["step"] in (None, "import torch"):
        return SmokeResult(device, skipped=f"torch did not import: {ended}")
    return SmokeResult(
        device,
        failure=values.get("error") or (f"{run['step']}: {ended}" if ended else None),
        relative_error=max(values.get("relative_errors", {}).values(), default=0.0),
        speedup=values.get("speedup"),
        matmul_tflops=values.get("matmul_tflops"),
        copy_gb_s=values.get("copy_gb_s"),
    )
