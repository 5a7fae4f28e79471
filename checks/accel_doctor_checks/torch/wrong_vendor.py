"""torch.wrong-vendor: torch was built for another vendor's accelerators."""

from __future__ import annotations

from accel_doctor.api import Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.host import PciBus
from accel_doctor.facts.nvidia import CudaPlatform
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.torch import TorchBuild
from accel_doctor.facts.vendors import Stack
from accel_doctor_checks.common.build_messages import NO_LIBCUDA, raised_by
from accel_doctor_checks.common.cuda_builds import gpu_names
from accel_doctor_checks.common.driver_access import NO_DRIVER_FOUND
from accel_doctor_checks.common.symptoms import OF_A_WRONG_BUILD
from accel_doctor_checks.torch._builds import build_fixes, lacks_gpu_support, vendor_verdicts

RULE = Rule(
    "torch.wrong-vendor",
    "torch was built for another vendor's accelerators",
    symptom="torch.cuda.is_available() is False although the GPU's own tool works.",
    cause="CUDA, ROCm and XPU are separate builds of torch, from separate indexes.",
    fix="Install the build for this vendor.",
    ignore_when="The machine also has that vendor's GPU, and you mean to use it.",
    sources="torch/version.py of the install.",
    explains=OF_A_WRONG_BUILD,
)
WANTS_AMD = sign("No HIP GPUs are available")

_PCI_VENDOR_OF = {"rocm": "1002", "xpu": "8086"}


@check(RULE, ("run", "triage"))
def on_other_vendors(stacks: list[Stack], torch: TorchBuild, setup: Setup) -> Verdicts:
    yield from vendor_verdicts(RULE, stacks, torch, setup, not lacks_gpu_support(torch, setup))


@check(RULE)
def on_nvidia(
    torch: TorchBuild, platform: CudaPlatform, setup: Setup, bus: PciBus | None
) -> Verdicts:
    vendor_id = _PCI_VENDOR_OF.get(torch.backend)
    if not vendor_id:
        return
    if not bus or any(device.vendor == vendor_id for device in bus.devices):
        yield Outcome.undetermined(f"this {torch.backend} build may be meant for another GPU here")
        return
    yield RULE.error(
        f"torch {torch.version} is a {torch.backend} build, which cannot use the "
        f"{gpu_names(platform.gpus)}.",
        ["The PCI bus shows no GPU of that build's vendor."],
        *build_fixes(setup),
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, setup: Setup, failure: Failure) -> Verdicts:
    backend = setup.torch.backend if setup.torch else None
    if setup.platform:
        quote = failure.no_device if backend in _PCI_VENDOR_OF else ticket.shows(WANTS_AMD)
        summary = "This torch is not a CUDA build, and the GPU is NVIDIA's."
    elif setup.other_vendor and not failure.is_elsewhere:
        quote = ticket.shows(NO_DRIVER_FOUND) or raised_by("torch", ticket, NO_LIBCUDA, setup)
        summary = f"This is a CUDA build, and the GPU is {setup.other_vendor.title}'s."
    else:
        return
    if quote:
        yield RULE.reported(summary, [quote], *build_fixes(setup))
