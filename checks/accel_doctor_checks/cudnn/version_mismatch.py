"""cudnn.version-mismatch: the cuDNN that loads does not fit the framework or the GPU."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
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
    holders,
    library_file,
    other_cudnns,
    supply,
    users,
)
from accel_doctor_checks.common.frameworks import weighed
from accel_doctor_checks.common.missing_libraries import wheel_fixes
from accel_doctor_checks.common.shadowing import check_skipped, unshadow, unshadow_from_a_log
from accel_doctor_checks.common.symptoms import WRONG_BUILDS

RULE = Rule(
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
OTHER_CUDNN = sign(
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
PADDLES_CUDNN = sign("Paddle is compiled with CUDNN … but CUDNN version in your machine is")


@check(RULE)
def for_torch(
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
    yield RULE.found(
        "warning" if check_skipped(setup.environment) else "error",
        summary,
        [f"{library.path} is loaded." for library in cudnn.foreign]
        or [f"The installed cuDNN is {runtime}."],
        *fixes,
    )


@check(RULE)
def for_other_frameworks(
    frameworks: list[Framework], libraries: CudaLibraries, setup: Setup
) -> Verdicts:
    for user in users(frameworks, setup):
        yield from (
            [user]
            if isinstance(user, Outcome)
            else weighed(user, setup, _cudnn_fit(user, libraries, setup))
        )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, environment: Environment, host: Host, failure: Failure) -> Verdicts:
    if quote := ticket.shows(OTHER_CUDNN) or ticket.shows(PADDLES_CUDNN):
        fixes = [
            unshadow_from_a_log(
                environment, host, "cudnn" if "cudnn" in str(environment.variables) else "cud"
            ),
            Fix("install the cuDNN that the framework was compiled with", risk="changes-packages"),
        ]
        finding = RULE.reported(
            "The cuDNN that loads is not one that the framework can use.",
            [quote],
            *(fixes if "PyTorch" in quote else reversed(fixes)),
        )
        yield from [finding] if ticket.shows(OTHER_CUDNN) else failure.as_side_note(finding)


def _cudnn_fit(framework: Framework, libraries: CudaLibraries, setup: Setup) -> Verdicts:
    copies = holders(library_file("cudnn", framework.cudnn[0], setup), libraries)
    too_old = [copy for copy in copies if () < copy.cudnn < framework.cudnn]
    if copies:
        wrong = [f"{copy.path} has cuDNN {show(copy.cudnn)}." for copy in too_old]
    else:
        wrong = [f"{f.path} has cuDNN {n}." for f, n in other_cudnns(framework, libraries, setup)]
    if wrong and len(too_old) == len(copies):
        yield RULE.found(
            "warning" if framework.name == "paddle" else "error",  # Paddle complains, and goes on
            f"{TITLES[framework.name]} was built for cuDNN {show(framework.cudnn)}, and none that "
            f"fits is here.",
            wrong,
            *supply(RULE, framework, setup),
        )
    elif copies and not too_old and all(copy.cudnn for copy in copies):
        yield Outcome.passed(f"cuDNN {show(copies[0].cudnn)}")
    elif copies:
        yield Outcome.undetermined("the files do not show which version of cuDNN would load")
