"""torch.arch-unsupported: torch has no kernels for this GPU."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.nvidia import CudaPlatform
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.torch import TorchBuild, TorchImport
from accel_doctor_checks.common.cuda_builds import CudaBuild, arch_verdict, without_kernels
from accel_doctor_checks.common.torch_choice import same_build
from accel_doctor_checks.common.torch_fixes import fitting_torch_fixes
from accel_doctor_checks.torch._builds import NOT_CUDA, fitting_torch

RULE = Rule(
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
NO_KERNEL = sign(
    "no kernel image is available",
    "cudaErrorNoKernelImageForDevice",
    "CUDA_ERROR_NO_BINARY_FOR_GPU",
    "hipErrorNoBinaryForGpu",
    "invalid device function",
    "is not compatible with the current PyTorch installation",
    "PyTorch no longer supports this GPU because it is too old",
    "cuda capability supported by this version of PyTorch is",
    "GPU architecture in your current machine … is not compatible with Paddle",
    "Mismatched GPU Architecture",
    "nvrtc: error: invalid value for --gpu-architecture",
    "Unknown CUDA arch … or GPU not supported",
    "Cannot read … TensileLibrary … for GPU arch",
    "current PyTorch install supports CUDA capabilities",
)


@check(RULE, ("run", "triage"))
def on_this_machine(
    torch: TorchBuild, platform: CudaPlatform, setup: Setup, imported: TorchImport | None
) -> Verdicts:
    if torch.backend != "cuda":
        yield NOT_CUDA
        return
    archs = torch.archs or (imported.archs if imported else ()) or _published_archs(setup)
    build = CudaBuild("torch", torch.version, torch.cuda, archs)
    yield arch_verdict(RULE, build, platform, setup.environment, lambda: fitting_torch_fixes(setup))


@ticket_check(RULE)
def in_a_log(ticket: Ticket, setup: Setup, failure: Failure) -> Verdicts:
    if quote := ticket.shows(NO_KERNEL):
        fixes = fitting_torch(setup, ticket)
        if (
            setup.torch
            and setup.platform
            and setup.torch.archs
            and not without_kernels(setup.torch.archs, setup.torch.cuda, setup.platform)
        ):
            fixes = []
        again = Fix("if it comes from an extension, build that again on this GPU")
        finding = RULE.reported("This build has no kernels for this GPU.", [quote], *fixes, again)
        only_warned = re.search(r"is not compatible|supports|supported by this", quote)
        # torch's own warning also fires for a higher minor, which its kernels do serve.
        served = re.search(
            r"capability (\d+)\.\d\..* - \(\1\.", next(ticket.quotes(NO_KERNEL, 1, 1))
        )
        yield from [] if only_warned and (served or failure.is_elsewhere) else [finding]


def _published_archs(setup: Setup) -> tuple[str, ...]:
    """For a stripped install of an official wheel. Conda and other systems have their own lists."""
    build, host = same_build(setup), setup.host
    official = (
        setup.torch
        and "+" in setup.torch.version
        and (host.system, host.machine) == ("linux", "x86_64")
    )
    return build.archs if build and official and build.archs_measured else ()
