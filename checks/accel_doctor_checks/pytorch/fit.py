"""Does this build of torch fit this driver and these GPUs?"""

from __future__ import annotations

from accel_doctor.api import Outcome, Rule, Verdicts, check
from accel_doctor.facts.host import PciBus
from accel_doctor.facts.nvidia import CudaPlatform
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.torch import TorchBuild, TorchImport
from accel_doctor_checks.common.cuda_builds import (
    CudaBuild,
    arch_verdict,
    driver_verdict,
    from_source,
    gpu_names,
)
from accel_doctor_checks.common.symptoms import OF_A_WRONG_BUILD
from accel_doctor_checks.common.torch_choice import same_build
from accel_doctor_checks.common.torch_fixes import fitting_torch_fixes, reinstall_fix

CPU_BUILD = Rule(
    "torch.cpu-build",
    "torch has no GPU support, on a machine with a GPU",
    symptom='"Torch not compiled with CUDA enabled", or torch.cuda.is_available() is False.',
    cause="The CPU build is installed: the default on Windows, or what conda or a lock file chose. "
    "No driver or toolkit changes that.",
    fix="Install a CUDA build. `accel-doctor explain install` prints the command.",
    ignore_when="This environment is meant for the CPU.",
    sources="torch/version.py of the install.",
    explains=OF_A_WRONG_BUILD,
)
WRONG_VENDOR = Rule(
    "torch.wrong-vendor",
    "torch was built for another vendor's accelerators",
    symptom="torch.cuda.is_available() is False although the GPU's own tool works.",
    cause="CUDA, ROCm and XPU are separate builds of torch, from separate indexes.",
    fix="Install the build for this vendor.",
    ignore_when="The machine also has that vendor's GPU, and you mean to use it.",
    sources="torch/version.py of the install.",
    explains=OF_A_WRONG_BUILD,
)
DRIVER_TOO_OLD = Rule(
    "torch.driver-too-old",
    "The driver is too old for this build of torch",
    symptom='"The NVIDIA driver on your system is too old", or CUDA error 35.',
    cause="A build needs a driver of its own CUDA major or later: 450.80 for CUDA 11, 525.60 for "
    "12, 580 for 13. Within a major, an older minor is fine. Plain `pip install torch` gives "
    "CUDA 13 since 2.11. The system's toolkit plays no part.",
    fix="Install a build for the driver's CUDA major, which needs no root, or upgrade the driver.",
    sources="NVIDIA's CUDA release notes and minor-version compatibility guide.",
    explains=OF_A_WRONG_BUILD,
    listed_after=("torch.wrong-vendor",),
)
ARCH_UNSUPPORTED = Rule(
    "torch.arch-unsupported",
    "torch has no kernels for this GPU",
    symptom='"no kernel image is available for execution on the device", though is_available() '
    "is True.",
    cause="Code for sm_XY runs on the same major with a minor of Y or more, and PTX on anything "
    "newer. Blackwell needs CUDA 12.8 or later. Maxwell, Pascal and Volta are gone from CUDA 13, "
    "whatever nvidia-smi shows.",
    fix="Install a build that has code for this GPU.",
    ignore_when="The GPU named only drives a display. Hide it with CUDA_VISIBLE_DEVICES.",
    sources="CUDA Programming Guide; torch/cuda/__init__.py.",
    explains=("torch.smoke-failed", "cudnn.version-mismatch"),
    listed_after=("torch.cpu-build", "torch.wrong-vendor", "torch.driver-too-old"),
)
CUDA_UNAVAILABLE = Rule(
    "torch.cuda-unavailable",
    "torch cannot start CUDA, though the driver works",
    symptom="torch.cuda.is_available() is False, with a warning.",
    cause="Something in torch's own process gets between it and the driver. The warning is the "
    "lead.",
    fix="Look up the code in the warning with `accel-doctor explain`, or reinstall torch.",
    explains=("torch.smoke-failed",),
    last_resort=True,
)
_NOT_CUDA = Outcome.not_applicable("this torch is not a CUDA build")
_FROM_SOURCE = from_source("torch")


@check(CPU_BUILD, ("run", "triage"))
def cpu_build(torch: TorchBuild, platform: CudaPlatform, setup: Setup) -> Verdicts:
    if torch.backend == "cpu":
        yield CPU_BUILD.found(
            "info" if setup.accelerated else "error",  # beside JAX, torch only loads the data
            f"torch {torch.version} was built without GPU support, so it cannot use the "
            f"{gpu_names(platform.gpus)}.",
            [
                f"{torch.folder + '/version.py' if torch.folder else 'Its build'} names no CUDA "
                "version.",
                "On Windows, plain `pip install torch` gives this build."
                if setup.host.windows
                else "",
            ],
            *(fitting_torch_fixes(setup) or [_FROM_SOURCE]),
        )


@check(WRONG_VENDOR)
def wrong_vendor(
    torch: TorchBuild, platform: CudaPlatform, setup: Setup, bus: PciBus | None
) -> Verdicts:
    vendor_id = {"rocm": "1002", "xpu": "8086"}.get(torch.backend)
    if not vendor_id:
        return
    if not bus or any(device.vendor == vendor_id for device in bus.devices):
        yield Outcome.undetermined(f"this {torch.backend} build may be meant for another GPU here")
        return
    yield WRONG_VENDOR.error(
        f"torch {torch.version} is a {torch.backend} build, which cannot use the "
        f"{gpu_names(platform.gpus)}.",
        ["The PCI bus shows no GPU of that build's vendor."],
        *(fitting_torch_fixes(setup) or [_FROM_SOURCE]),
    )


@check(DRIVER_TOO_OLD, ("run", "triage"))
def driver_too_old(torch: TorchBuild, platform: CudaPlatform, setup: Setup) -> Verdicts:
    if torch.backend != "cuda":
        yield _NOT_CUDA
        return
    build = CudaBuild("torch", torch.version, torch.cuda, torch.archs)
    yield driver_verdict(
        DRIVER_TOO_OLD, build, platform, setup.host, lambda: fitting_torch_fixes(setup)
    )


@check(ARCH_UNSUPPORTED, ("run", "triage"))
def arch_unsupported(
    torch: TorchBuild, platform: CudaPlatform, setup: Setup, imported: TorchImport | None
) -> Verdicts:
    if torch.backend != "cuda":
        yield _NOT_CUDA
        return
    archs = torch.archs or (imported.archs if imported else ()) or _published_archs(setup)
    build = CudaBuild("torch", torch.version, torch.cuda, archs)
    yield arch_verdict(
        ARCH_UNSUPPORTED, build, platform, setup.environment, lambda: fitting_torch_fixes(setup)
    )


def _published_archs(setup: Setup) -> tuple[str, ...]:
    """For a stripped install of an official wheel. Conda and other systems have their own lists."""
    build, host = same_build(setup), setup.host
    official = (
        setup.torch
        and "+" in setup.torch.version
        and (host.system, host.machine) == ("linux", "x86_64")
    )
    return build.archs if build and official and build.archs_measured else ()


@check(CUDA_UNAVAILABLE)
def cuda_unavailable(
    torch: TorchBuild, platform: CudaPlatform, imported: TorchImport, setup: Setup
) -> Verdicts:
    if torch.backend != "cuda":
        yield _NOT_CUDA
    elif imported.cuda_available:
        yield Outcome.passed("torch.cuda.is_available() is True")
    elif not platform.works:
        yield Outcome.not_applicable("CUDA does not start without torch either")
    # Error 801 is what a partial stand-in for the driver gives, and names no fault.
    elif not imported.cuda_complaint or "Error 801" in imported.cuda_complaint:
        yield Outcome.undetermined("torch did not say whether, or why not, it can use CUDA")
    else:
        yield CUDA_UNAVAILABLE.error(
            "The driver lists GPUs, but torch cannot start CUDA.",
            [imported.cuda_complaint],
            reinstall_fix(setup),
        )
