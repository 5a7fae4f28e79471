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
from accel_doctor_checks.common.torch_fixes import fitting_torch_fixes
from accel_doctor_checks.torch._builds import FROM_SOURCE, fitting_torch, vendor_verdicts
from accel_doctor_checks.torch._compiled_packages import XFORMERS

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
NO_CUDA_IN_TORCH = sign(
    "not compiled with CUDA enabled",
    "PyTorch is not linked with support for cuda devices",
    "'torch._C' has no attribute '_cuda",
    "Cannot initialize CUDA without ATen_cuda library",
    "Could not run 'aten::empty … from the 'CUDA' backend",
    "Torch not compiled with XPU enabled",
)


@check(RULE, ("run", "triage"))
def on_other_vendors(stacks: list[Stack], torch: TorchBuild, setup: Setup) -> Verdicts:
    yield from vendor_verdicts(RULE, stacks, torch, setup)


@check(RULE, ("run", "triage"))
def on_nvidia(torch: TorchBuild, platform: CudaPlatform, setup: Setup) -> Verdicts:
    if torch.backend == "cpu":
        yield RULE.found(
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
            *(fitting_torch_fixes(setup) or [FROM_SOURCE]),
        )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, setup: Setup, failure: Failure) -> Verdicts:
    torch, quote = setup.torch, ticket.shows(NO_CUDA_IN_TORCH)
    if torch and torch.backend == "cpu" and setup.host.system != "darwin":
        quote = (
            quote or failure.no_device or ("" if failure.is_elsewhere else ticket.shows(XFORMERS))
        )
    if not quote:
        return
    fixes = fitting_torch(setup, ticket)
    if setup.host.system == "darwin":
        fixes = [Fix('a Mac has no CUDA: have the code use the device "mps" or "cpu"')]
    elif setup.other_vendor and setup.other_vendor.torch_flavour == "cpu":
        fixes = [Fix(f'have the code use the device "{setup.other_vendor.torch_type}", not "cuda"')]
    name = f"torch {torch.version}" if torch else "The installed torch"
    yield RULE.reported(f"{name} was built without GPU support.", [quote], *fixes)
