"""torch.driver-too-old: the driver is too old for this build of torch."""

from __future__ import annotations

from accel_doctor.api import Fix, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.nvidia import CudaPlatform
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.torch import TorchBuild
from accel_doctor_checks.common.cuda_builds import CudaBuild, driver_verdict
from accel_doctor_checks.common.device_fixes import install_driver
from accel_doctor_checks.common.symptoms import OF_A_WRONG_BUILD
from accel_doctor_checks.common.torch_fixes import fitting_torch_fixes
from accel_doctor_checks.torch._builds import NOT_CUDA, fitting_torch

RULE = Rule(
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
OLD_DRIVER = sign(
    "driver on your system is too old",
    "driver version is insufficient",
    "cudaErrorInsufficientDriver",
    "CUDA_ERROR_UNSUPPORTED_PTX_VERSION",
    "provided PTX was compiled with an unsupported toolchain",
    "unsatisfied condition: cuda",
    "Triton Error [CUDA]: device kernel image is invalid",
    "API call is not supported in the installed CUDA driver",
    "container was built for NVIDIA Driver Release … compatibility mode is UNAVAILABLE",
    "Please update your GPU driver by downloading",
    "CUDA_ERROR_INSUFFICIENT_DRIVER",
    "please update your driver to a newer version, or use an earlier cuda container",
)


@check(RULE, ("run", "triage"))
def on_this_machine(torch: TorchBuild, platform: CudaPlatform, setup: Setup) -> Verdicts:
    if torch.backend != "cuda":
        yield NOT_CUDA
        return
    build = CudaBuild("torch", torch.version, torch.cuda, torch.archs)
    yield driver_verdict(RULE, build, platform, setup.host, lambda: fitting_torch_fixes(setup))


@ticket_check(RULE)
def in_a_log(ticket: Ticket, setup: Setup) -> Verdicts:
    if quote := ticket.shows(OLD_DRIVER):
        upgrade = install_driver(setup.host, "upgrade the driver")._replace(steps=())
        image = [Fix("use an image whose CUDA the host's driver supports")]
        fixes = image if "container" in quote else fitting_torch(setup, ticket)
        summary = "The driver is older than the CUDA that this was built for."
        yield RULE.reported(summary, [quote], *fixes, upgrade)
