"""The CUDA and cuDNN libraries that Paddle, TensorFlow and JAX expect to find on the machine."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Verdicts, check
from accel_doctor.facts.frameworks import CudaLibraries, Framework
from accel_doctor.facts.setup import Setup
from accel_doctor.knowledge.frameworks import CUDNN_PARTS, TITLES
from accel_doctor.knowledge.versions import show
from accel_doctor_checks.common.framework_libraries import (
    absent_for_frameworks,
    holders,
    library_file,
    other_cudnns,
    supply,
    users,
)
from accel_doctor_checks.common.frameworks import weighed
from accel_doctor_checks.pytorch.libraries import CUDNN_MISMATCH, CUDNN_MISSING


def _lost_parts(major: int, libraries: CudaLibraries, setup: Setup) -> list[str]:
    parts = (library_file(f"cudnn_{part}", major, setup) for part in CUDNN_PARTS.get(major, ()))
    return [part for part in parts if not holders(part, libraries)]


@check(CUDNN_MISSING)
def cudnn_missing(frameworks: list[Framework], libraries: CudaLibraries, setup: Setup) -> Verdicts:
    for user in users(frameworks, setup):
        if isinstance(user, Outcome):
            yield user
            continue
        front = library_file("cudnn", user.cudnn[0], setup)
        if holders(front, libraries):
            absent = _lost_parts(user.cudnn[0], libraries, setup)
        else:
            absent = [] if other_cudnns(user, libraries, setup) else [front]
        yield from weighed(
            user, setup, [absent_for_frameworks(CUDNN_MISSING, absent, user, libraries, setup)]
        )


@check(CUDNN_MISSING)
def half_copied(
    libraries: CudaLibraries, frameworks: list[Framework] | None, setup: Setup
) -> Verdicts:
    """Windows guides have people copy cuDNN into the toolkit, and some copy only its front."""
    relied_on = any(found.backend == "cuda" for found in frameworks or ())
    yield Outcome.not_applicable("no cuDNN was copied into a toolkit")
    for folder in libraries.folders if setup.host.windows and not relied_on else ():
        alone = CudaLibraries((folder._replace(on_path=True),))
        for major in (
            major for major in CUDNN_PARTS if holders(library_file("cudnn", major, setup), alone)
        ):
            if lost := _lost_parts(major, alone, setup):
                yield CUDNN_MISSING.info(
                    f"Only some files of cuDNN {major} were copied to {folder.path}. torch brings "
                    f"its own, and does not use these.",
                    [f"Absent: {', '.join(lost)}."],
                    Fix("for other programs, copy every file of cuDNN's bin folder there"),
                )


@check(CUDNN_MISMATCH)
def cudnn_mismatch(frameworks: list[Framework], libraries: CudaLibraries, setup: Setup) -> Verdicts:
    for user in users(frameworks, setup):
        yield from (
            [user]
            if isinstance(user, Outcome)
            else weighed(user, setup, _cudnn_fit(user, libraries, setup))
        )


def _cudnn_fit(framework: Framework, libraries: CudaLibraries, setup: Setup) -> Verdicts:
    copies = holders(library_file("cudnn", framework.cudnn[0], setup), libraries)
    too_old = [copy for copy in copies if () < copy.cudnn < framework.cudnn]
    if copies:
        wrong = [f"{copy.path} has cuDNN {show(copy.cudnn)}." for copy in too_old]
    else:
        wrong = [f"{f.path} has cuDNN {n}." for f, n in other_cudnns(framework, libraries, setup)]
    if wrong and len(too_old) == len(copies):
        yield CUDNN_MISMATCH.found(
            "warning" if framework.name == "paddle" else "error",  # Paddle complains, and goes on
            f"{TITLES[framework.name]} was built for cuDNN {show(framework.cudnn)}, and none that "
            f"fits is here.",
            wrong,
            *supply(CUDNN_MISMATCH, framework, setup),
        )
    elif copies and not too_old and all(copy.cudnn for copy in copies):
        yield Outcome.passed(f"cuDNN {show(copies[0].cudnn)}")
    elif copies:
        yield Outcome.undetermined("the files do not show which version of cuDNN would load")
