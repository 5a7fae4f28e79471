"""The CUDA and cuDNN libraries that torch loads: missing, replaced, or of the wrong version."""

from __future__ import annotations

from accel_doctor.api import Outcome, Rule, Verdicts, check
from accel_doctor.facts.nvidia import DriverOffers
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.torch import Cudnn, TorchImport, TorchLibraries
from accel_doctor.knowledge import cuda
from accel_doctor.knowledge.versions import show
from accel_doctor_checks.common.missing_libraries import (
    absent_for_torch,
    nothing_absent,
    report_absent,
    wheel_fixes,
)
from accel_doctor_checks.common.shadowing import check_skipped, unshadow
from accel_doctor_checks.common.symptoms import OF_A_BAD_LIBRARY, WRONG_BUILDS

CUDNN_MISSING = Rule(
    "cudnn.missing",
    "cuDNN, or a part of it, is not installed",
    symptom='"libcudnn.so.9: cannot open shared object file", or "Unable to load any of '
    '{libcudnn_…}".',
    cause="The cuDNN wheel is absent or incomplete. nvidia-cudnn-cu12 and -cu13 own the same "
    "files, so removing one breaks the other. On Windows, only some of its DLLs were copied.",
    fix="Reinstall the cuDNN wheel that the framework asks for, or copy all of its files.",
    sources="The NEEDED entries of torch's own libraries, and the wheel's RECORD.",
    explains=OF_A_BAD_LIBRARY,
    listed_after=WRONG_BUILDS,
)
CUDNN_MISMATCH = Rule(
    "cudnn.version-mismatch",
    "The cuDNN that loads does not fit the framework or the GPU",
    symptom='"cuDNN version incompatibility" at the first convolution or RNN, not at import.',
    cause="A framework needs the cuDNN major that it was compiled with, and a minor that is not "
    "older. "
    "Another package downgraded the wheel, or a foreign copy loads first. From 9.11 on, cuDNN also "
    "refuses GPUs below capability 7.5.",
    fix="Take the foreign copy off the loader path, or reinstall the wheel that torch asks for.",
    ignore_when="You set PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK=1 and accept the risk.",
    sources="torch/backends/cudnn/__init__.py.",
    explains=("torch.smoke-failed",),
    listed_after=WRONG_BUILDS,
)


@check(CUDNN_MISSING)
def cudnn_missing(
    libraries: TorchLibraries, imported: TorchImport | None, setup: Setup
) -> Verdicts:
    absent = absent_for_torch(libraries, imported)
    yield from report_absent(
        CUDNN_MISSING, [name for name in absent if "cudnn" in name], imported, setup
    )
    if not absent:
        yield nothing_absent(setup.torch, libraries, imported)


@check(CUDNN_MISMATCH)
def cudnn_mismatch(
    cudnn: Cudnn, libraries: TorchLibraries, setup: Setup, offers: DriverOffers
) -> Verdicts:
    torch, runtime = setup.torch, show(cudnn.runtime)
    too_old = [
        gpu
        for gpu in (setup.platform.gpus if setup.platform and cudnn.runtime >= (9, 11) else ())
        # A GPU that torch has no kernels for has a finding of its own.
        if torch and () < gpu.capability < (7, 5) and cuda.code_for(gpu.capability, torch.archs)
    ]
    if not cuda.cudnn_fits(cudnn.compiled, cudnn.runtime):
        summary = (
            f"torch was compiled with cuDNN {show(cudnn.compiled)}, but cuDNN {runtime} loads."
        )
    elif too_old:
        summary = f"cuDNN {runtime} no longer supports {too_old[0].label}."
    else:
        yield Outcome.passed(f"cuDNN {runtime}, compiled with {show(cudnn.compiled)}")
        return
    fixes = list(wheel_fixes(["libcudnn.so"], setup))
    if cudnn.foreign:
        fixes = [unshadow(cudnn.foreign, libraries, setup.environment, offers)]
    yield CUDNN_MISMATCH.found(
        "warning" if check_skipped(setup.environment) else "error",
        summary,
        [f"{library.path} is loaded." for library in cudnn.foreign]
        or [f"The installed cuDNN is {runtime}."],
        *fixes,
    )
