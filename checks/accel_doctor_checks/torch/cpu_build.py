"""torch.cpu-build: torch has no GPU support, on a machine with a GPU."""

from __future__ import annotations

from accel_doctor.api import Fix, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.nvidia import CudaPlatform
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.torch import TorchBuild
from accel_doctor.facts.vendors import Stack
from accel_doctor_checks.common.cuda_builds import gpu_names
from accel_doctor_checks.common.symptoms import OF_A_WRONG_BUILD
from accel_doctor_checks.torch._builds import build_fixes, lacks_gpu_support, vendor_verdicts
from accel_doctor_checks.torch._compiled_packages import XFORMERS_WARNING

RULE = Rule(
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
MESSAGES = sign(
    "not compiled with CUDA enabled",
    "PyTorch is not linked with support for cuda devices",
    "'torch._C' has no attribute '_cuda",
    "Cannot initialize CUDA without ATen_cuda library",
    "Could not run 'aten::empty … from the 'CUDA' backend",
    "Torch not compiled with XPU enabled",
)
# How the other frameworks say that they found no device, which says nothing of torch.
FROM_ANOTHER_FRAMEWORK = sign(
    "CUDA-enabled jaxlib is not installed",
    "No GPU/TPU found",
    "Skipping registering GPU devices",
    "CUDA device is not set properly",
)


@check(RULE, ("run", "triage"))
def on_other_vendors(stacks: list[Stack], torch: TorchBuild, setup: Setup) -> Verdicts:
    yield from vendor_verdicts(RULE, stacks, torch, setup, lacks_gpu_support(torch, setup))


@check(RULE, ("run", "triage"))
def on_nvidia(torch: TorchBuild, platform: CudaPlatform, setup: Setup) -> Verdicts:
    if torch.backend != "cpu":
        return
    source = f"{torch.folder}/version.py" if torch.folder else "Its build"
    evidence = [f"{source} names no CUDA version."]
    if setup.host.windows:
        evidence.append("On Windows, plain `pip install torch` gives this build.")
    yield RULE.found(
        "info" if setup.accelerated else "error",  # beside JAX, torch only loads the data
        f"torch {torch.version} was built without GPU support, so it cannot use the "
        f"{gpu_names(platform.gpus)}.",
        evidence,
        *_fixes(setup),
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, setup: Setup, failure: Failure) -> Verdicts:
    quote, name = ticket.shows(MESSAGES), "The installed torch"
    if setup.torch and setup.torch.backend == "cpu":
        name = f"torch {setup.torch.version}"
        if setup.host.system != "darwin":
            quote = quote or _wanted_a_gpu(ticket, failure)
    if quote:
        yield RULE.reported(f"{name} was built without GPU support.", [quote], *_fixes(setup))


def _wanted_a_gpu(ticket: Ticket, failure: Failure) -> str:
    """The line which shows that the lack of a GPU is what the reporter ran into."""
    if failure.no_device and failure.no_device != ticket.shows(FROM_ANOTHER_FRAMEWORK):
        return failure.no_device
    return "" if failure.is_elsewhere else ticket.shows(XFORMERS_WARNING)


def _fixes(setup: Setup) -> list[Fix]:
    vendor = setup.other_vendor
    if setup.host.system == "darwin":
        return [Fix('a Mac has no CUDA: have the code use the device "mps" or "cpu"')]
    if vendor and vendor.torch_flavour == "cpu":
        return [Fix(f'have the code use the device "{vendor.torch_type}", not "cuda"')]
    return build_fixes(setup)
