"""torch.driver-too-old: the driver is too old for this build of torch."""

from __future__ import annotations

from accel_doctor.api import Fix, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.nvidia import CudaPlatform
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.torch import TorchBuild
from accel_doctor_checks.common.build_messages import OLD_DRIVER, raised_by
from accel_doctor_checks.common.cuda_builds import CudaBuild, driver_verdict, old_driver_in_a_log
from accel_doctor_checks.common.symptoms import OF_A_WRONG_BUILD
from accel_doctor_checks.common.torch_choice import best_build, same_build
from accel_doctor_checks.common.torch_fixes import fitting_torch_fixes
from accel_doctor_checks.torch._builds import NOT_CUDA, build_fixes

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
MESSAGES = sign(
    "driver on your system is too old",
    "Triton Error [CUDA]: device kernel image is invalid",
    "Please update your GPU driver by downloading",
)
IMAGE_TOO_NEW = sign(
    "unsatisfied condition: cuda",
    "container was built for NVIDIA Driver Release … compatibility mode is UNAVAILABLE",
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
    if quote := ticket.shows(MESSAGES) or raised_by("torch", ticket, OLD_DRIVER, setup):
        # If the torch that fits best is already installed, another package raised the error.
        installed = same_build(setup)
        is_the_best = installed and setup.platform and installed == best_build(setup)
        fixes = [] if is_the_best else build_fixes(setup)
        yield old_driver_in_a_log(RULE, "this program", quote, setup.host, *fixes)
    elif quote := ticket.shows(IMAGE_TOO_NEW):
        fix = Fix("use an image whose CUDA the host's driver supports")
        yield old_driver_in_a_log(RULE, "the container's image", quote, setup.host, fix)
