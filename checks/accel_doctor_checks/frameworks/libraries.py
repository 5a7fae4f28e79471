"""The CUDA and cuDNN libraries that Paddle, TensorFlow and JAX expect to find on the machine."""

from __future__ import annotations

import re
from collections.abc import Iterator

from accel_doctor.api import Finding, Fix, Outcome, Rule, SetEnv, Verdicts, check, install
from accel_doctor.facts.frameworks import CudaLibraries, Framework, LibraryFolder
from accel_doctor.facts.setup import Setup
from accel_doctor.knowledge.frameworks import CUDNN_PARTS, TITLES
from accel_doctor.knowledge.versions import show
from accel_doctor_checks.frameworks.each import NOT_CUDA, weighed
from accel_doctor_checks.frameworks.installer import fitting_fixes
from accel_doctor_checks.pytorch.libraries import CUDNN_MISMATCH, CUDNN_MISSING, LIBRARY_MISSING


def _file(stem: str, major: int, setup: Setup) -> str:
    return f"{stem}64_{major}.dll" if setup.host.windows else f"lib{stem}.so.{major}"


def _holders(file: str, libraries: CudaLibraries, on_path: bool = True) -> list[LibraryFolder]:
    """CUDA 11's runtime is libcudart.so.11.0, and cudart64_110.dll."""
    pattern = re.escape(file).replace(r"\.dll", r"\d?\.dll") + r"(\.\d+)*"
    folders = (folder for folder in libraries.folders if folder.on_path == on_path)
    return [f for f in folders if any(re.fullmatch(pattern, name) for name in f.names)]


def _lost_parts(major: int, libraries: CudaLibraries, setup: Setup) -> list[str]:
    parts = (_file(f"cudnn_{part}", major, setup) for part in CUDNN_PARTS.get(major, ()))
    return [part for part in parts if not _holders(part, libraries)]


def _users(frameworks: list[Framework], setup: Setup) -> Iterator[Framework | Outcome]:
    yield NOT_CUDA
    for framework in (found for found in frameworks if found.backend == "cuda" and setup.platform):
        known = framework.binaries and framework.cuda and framework.cudnn
        yield (
            framework
            if known
            else Outcome.undetermined(
                f"{TITLES[framework.name]}'s binaries do not show what they load"
            )
        )


def _absent(
    rule: Rule, files: list[str], framework: Framework, libraries: CudaLibraries, setup: Setup
) -> Finding | Outcome:
    if not files:
        return Outcome.passed("")
    variable = "PATH" if setup.host.windows else "LD_LIBRARY_PATH"
    off_path = next(iter(_holders(files[0], libraries, on_path=False)), None)
    if off_path:
        evidence = f"{files[0]} is in {off_path.path}, which is not on {variable}."
        fixes = [
            Fix(f"put that folder on {variable}", [SetEnv(variable, off_path.path, prepend=True)])
        ]
    else:
        evidence = f"It is in none of the environment's or the system's folders, nor on {variable}."
        fixes = _supply(rule, framework, setup)
    return rule.error(
        f"{TITLES[framework.name]} needs {', '.join(files[:4])}, which cannot be found.",
        [evidence],
        *fixes,
    )


def _supply(rule: Rule, framework: Framework, setup: Setup) -> list[Fix]:
    if rule is LIBRARY_MISSING:
        by_hand = f"install the CUDA {show(framework.cuda)} toolkit without its driver"
    else:
        by_hand = f"install all files of cuDNN {show(framework.cudnn)} for CUDA {framework.cuda[0]}"
        by_hand += ", in the toolkit's bin folder" * setup.host.windows
    fixes = [] if setup.host.windows else fitting_fixes(framework, setup)
    owned = f"nvidia_cudnn_cu{framework.cuda[0]}"
    if rule is not LIBRARY_MISSING and owned in setup.packages.installed:
        pin = f"{owned.replace('_', '-')}>={show(framework.cudnn)},<{framework.cudnn[0] + 1}"
        steps = install(setup, pin, reinstall=True)
        fixes = [Fix("install the cuDNN wheel that it asks for", steps, "changes-packages")]
    return [*fixes, Fix(by_hand, risk="changes-system")]


@check(LIBRARY_MISSING)
def runtime_missing(
    frameworks: list[Framework], libraries: CudaLibraries, setup: Setup
) -> Verdicts:
    for user in _users(frameworks, setup):
        if isinstance(user, Outcome):
            yield user
            continue
        stems = ["cublas"] if user.name == "paddle" else ["cudart", "cublas"]  # it links cudart in
        files = [_file(stem, user.cuda[0], setup) for stem in stems]
        absent = [file for file in files if not _holders(file, libraries)]
        yield from weighed(user, setup, [_absent(LIBRARY_MISSING, absent, user, libraries, setup)])


def _other_cudnns(
    framework: Framework, libraries: CudaLibraries, setup: Setup
) -> list[tuple[LibraryFolder, int]]:
    majors = (major for major in range(7, 12) if major != framework.cudnn[0])
    return [
        (folder, major)
        for major in majors
        for folder in _holders(_file("cudnn", major, setup), libraries)
    ]


@check(CUDNN_MISSING)
def cudnn_missing(frameworks: list[Framework], libraries: CudaLibraries, setup: Setup) -> Verdicts:
    for user in _users(frameworks, setup):
        if isinstance(user, Outcome):
            yield user
            continue
        front = _file("cudnn", user.cudnn[0], setup)
        if _holders(front, libraries):
            absent = _lost_parts(user.cudnn[0], libraries, setup)
        else:
            absent = [] if _other_cudnns(user, libraries, setup) else [front]
        yield from weighed(user, setup, [_absent(CUDNN_MISSING, absent, user, libraries, setup)])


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
            major for major in CUDNN_PARTS if _holders(_file("cudnn", major, setup), alone)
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
    for user in _users(frameworks, setup):
        yield from (
            [user]
            if isinstance(user, Outcome)
            else weighed(user, setup, _cudnn_fit(user, libraries, setup))
        )


def _cudnn_fit(framework: Framework, libraries: CudaLibraries, setup: Setup) -> Verdicts:
    copies = _holders(_file("cudnn", framework.cudnn[0], setup), libraries)
    too_old = [copy for copy in copies if () < copy.cudnn < framework.cudnn]
    if copies:
        wrong = [f"{copy.path} has cuDNN {show(copy.cudnn)}." for copy in too_old]
    else:
        wrong = [f"{f.path} has cuDNN {n}." for f, n in _other_cudnns(framework, libraries, setup)]
    if wrong and len(too_old) == len(copies):
        yield CUDNN_MISMATCH.found(
            "warning" if framework.name == "paddle" else "error",  # Paddle complains, and goes on
            f"{TITLES[framework.name]} was built for cuDNN {show(framework.cudnn)}, and none that "
            f"fits is here.",
            wrong,
            *_supply(CUDNN_MISMATCH, framework, setup),
        )
    elif copies and not too_old and all(copy.cudnn for copy in copies):
        yield Outcome.passed(f"cuDNN {show(copies[0].cudnn)}")
    elif copies:
        yield Outcome.undetermined("the files do not show which version of cuDNN would load")
