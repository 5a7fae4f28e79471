"""cudnn.version-mismatch: the cuDNN that loads does not fit the framework or the GPU."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.devices import Device
from accel_doctor.facts.frameworks import CudaLibraries, Framework
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import DriverOffers
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.torch import Cudnn, TorchLibraries
from accel_doctor.knowledge import cuda
from accel_doctor.knowledge.frameworks import TITLES
from accel_doctor.knowledge.versions import show
from accel_doctor_checks.common.framework_libraries import (
    cudnn_fixes,
    folders_with,
    judge_cuda_builds,
    library_file,
    other_cudnns,
)
from accel_doctor_checks.common.missing_libraries import wheel_fix
from accel_doctor_checks.common.shadowing import cudnn_check_is_off, unshadow, unshadow_from_a_log
from accel_doctor_checks.common.symptoms import WRONG_BUILDS

RULE = Rule(
    "cudnn.version-mismatch",
    "The cuDNN that loads does not fit the framework or the GPU",
    symptom='"cuDNN version incompatibility" at the first convolution or RNN, not at import.',
    cause="A framework needs the cuDNN major that it was compiled with, and a minor that is not "
    "older. Another package downgraded the wheel, or a foreign copy loads first. From 9.11 on, "
    "cuDNN also refuses GPUs below capability 7.5.",
    fix="Take the foreign copy off the loader path, or reinstall the wheel that torch asks for.",
    ignore_when="You set PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK=1 and accept the risk.",
    sources="torch/backends/cudnn/__init__.py.",
    explains=("torch.smoke-failed",),
    listed_after=WRONG_BUILDS,
)
MESSAGES = sign(
    "cuDNN version incompatibility",
    "cuDNN version mismatch",
    "Loaded runtime CuDNN library … but source was compiled with",
    "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH",
    "CUDNN_STATUS_VERSION_MISMATCH",
    "cuDNN version … is not compatible with devices with SM",
    "Found cuDNN version … but JAX was built against",
    "Outdated cuDNN installation found",
    "PyTorch already comes bundled with cuDNN",
    "CuDNN library needs to have matching major version",
    "CuDNN library major and minor version needs to match",
)
PADDLES_WARNING = sign("Paddle is compiled with CUDNN … but CUDNN version in your machine is")


@check(RULE)
def for_torch(
    cudnn: Cudnn, libraries: TorchLibraries, setup: Setup, offers: DriverOffers
) -> Verdicts:
    runtime, too_old = show(cudnn.runtime), _unsupported_gpus(cudnn, setup)
    if not cuda.cudnn_fits(cudnn.compiled, cudnn.runtime):
        summary = (
            f"torch was compiled with cuDNN {show(cudnn.compiled)}, but cuDNN {runtime} loads."
        )
    elif too_old:
        summary = f"cuDNN {runtime} no longer supports {too_old[0].label}."
    else:
        yield Outcome.passed(f"cuDNN {runtime}, compiled with {show(cudnn.compiled)}")
        return
    if cudnn.foreign:
        evidence = [f"{library.path} is loaded." for library in cudnn.foreign]
        fix = unshadow(cudnn.foreign, libraries, setup.environment, offers)
    else:
        evidence = [f"The installed cuDNN is {runtime}."]
        fix = wheel_fix(["libcudnn.so"], setup)
    if cudnn_check_is_off(setup.environment):
        yield RULE.warning(summary, evidence, fix)
    else:
        yield RULE.error(summary, evidence, fix)


@check(RULE)
def for_other_frameworks(
    frameworks: list[Framework], libraries: CudaLibraries, setup: Setup
) -> Verdicts:
    yield from judge_cuda_builds(frameworks, libraries, setup, _judge_framework)


@ticket_check(RULE)
def in_a_log(ticket: Ticket, environment: Environment, host: Host, failure: Failure) -> Verdicts:
    refused = ticket.shows(MESSAGES)
    if not (quote := refused or ticket.shows(PADDLES_WARNING)):
        return
    has_cudnn_folder = any("cudnn" in entry for entry in environment.entries("LD_LIBRARY_PATH"))
    use_its_own = unshadow_from_a_log(environment, host, "cudnn" if has_cudnn_folder else "cud")
    get_another = Fix(
        "install the cuDNN that the framework was compiled with", risk="changes-packages"
    )
    # Only torch always brings its own cuDNN, so only there is a foreign copy the likelier cause.
    fixes = [use_its_own, get_another] if "PyTorch" in quote else [get_another, use_its_own]
    summary = "The cuDNN that loads is not one that the framework can use."
    finding = RULE.reported(summary, [quote], *fixes)
    if refused:
        yield finding
    else:
        yield from failure.as_side_note(finding)


def _unsupported_gpus(cudnn: Cudnn, setup: Setup) -> list[Device]:
    """A GPU that torch has no kernels for is left out, since that is a finding of its own."""
    if cudnn.runtime < (9, 11) or not setup.torch or not setup.platform:
        return []
    old = (gpu for gpu in setup.platform.gpus if gpu.capability and gpu.capability < (7, 5))
    return [gpu for gpu in old if cuda.code_for(gpu.capability, setup.torch.archs)]


def _judge_framework(framework: Framework, libraries: CudaLibraries, setup: Setup) -> Verdicts:
    copies = folders_with(library_file("cudnn", framework.cudnn[0], setup), libraries)
    too_old = [copy for copy in copies if copy.cudnn and copy.cudnn < framework.cudnn]
    if copies:
        wrong = [f"{copy.path} has cuDNN {show(copy.cudnn)}." for copy in too_old]
    else:
        others = other_cudnns(framework, libraries, setup)
        wrong = [f"{folder.path} has cuDNN {major}." for folder, major in others]
    if wrong and len(too_old) == len(copies):
        yield RULE.found(
            "warning" if framework.name == "paddle" else "error",  # Paddle complains, and goes on
            f"{TITLES[framework.name]} was built for cuDNN {show(framework.cudnn)}, and none that "
            "fits is here.",
            wrong,
            *cudnn_fixes(framework, setup),
        )
    elif copies and not too_old and all(copy.cudnn for copy in copies):
        yield Outcome.passed(f"cuDNN {show(copies[0].cudnn)}")
    elif copies:
        yield Outcome.undetermined("the files do not show which version of cuDNN would load")
