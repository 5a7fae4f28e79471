"""The CUDA libraries that Paddle, TensorFlow and JAX need."""

from __future__ import annotations

import re
from collections.abc import Iterator

from accel_doctor.api import Finding, Fix, Outcome, Rule, SetEnv, install
from accel_doctor.facts.frameworks import CudaLibraries, Framework, LibraryFolder
from accel_doctor.facts.setup import Setup
from accel_doctor.knowledge.frameworks import TITLES
from accel_doctor.knowledge.versions import show
from accel_doctor_checks.common.framework_fixes import fitting_fixes
from accel_doctor_checks.common.frameworks import NOT_CUDA


def library_file(stem: str, major: int, setup: Setup) -> str:
    return f"{stem}64_{major}.dll" if setup.host.windows else f"lib{stem}.so.{major}"


def holders(file: str, libraries: CudaLibraries, on_path: bool = True) -> list[LibraryFolder]:
    """CUDA 11's runtime is libcudart.so.11.0, and cudart64_110.dll."""
    pattern = re.escape(file).replace(r"\.dll", r"\d?\.dll") + r"(\.\d+)*"
    folders = (folder for folder in libraries.folders if folder.on_path == on_path)
    return [f for f in folders if any(re.fullmatch(pattern, name) for name in f.names)]


def users(frameworks: list[Framework], setup: Setup) -> Iterator[Framework | Outcome]:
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


def absent_for_frameworks(
    rule: Rule, files: list[str], framework: Framework, libraries: CudaLibraries, setup: Setup
) -> Finding | Outcome:
    if not files:
        return Outcome.passed("")
    variable = "PATH" if setup.host.windows else "LD_LIBRARY_PATH"
    off_path = next(iter(holders(files[0], libraries, on_path=False)), None)
    if off_path:
        evidence = f"{files[0]} is in {off_path.path}, which is not on {variable}."
        fixes = [
            Fix(f"put that folder on {variable}", [SetEnv(variable, off_path.path, prepend=True)])
        ]
    else:
        evidence = f"It is in none of the environment's or the system's folders, nor on {variable}."
        fixes = supply(rule, framework, setup)
    return rule.error(
        f"{TITLES[framework.name]} needs {', '.join(files[:4])}, which cannot be found.",
        [evidence],
        *fixes,
    )


def supply(rule: Rule, framework: Framework, setup: Setup) -> list[Fix]:
    if rule.id == "cuda.library-missing":
        by_hand = f"install the CUDA {show(framework.cuda)} toolkit without its driver"
    else:
        by_hand = f"install all files of cuDNN {show(framework.cudnn)} for CUDA {framework.cuda[0]}"
        by_hand += ", in the toolkit's bin folder" * setup.host.windows
    fixes = [] if setup.host.windows else fitting_fixes(framework, setup)
    owned = f"nvidia_cudnn_cu{framework.cuda[0]}"
    if rule.id != "cuda.library-missing" and owned in setup.packages.installed:
        pin = f"{owned.replace('_', '-')}>={show(framework.cudnn)},<{framework.cudnn[0] + 1}"
        steps = install(setup, pin, reinstall=True)
        fixes = [Fix("install the cuDNN wheel that it asks for", steps, "changes-packages")]
    return [*fixes, Fix(by_hand, risk="changes-system")]


def other_cudnns(
    framework: Framework, libraries: CudaLibraries, setup: Setup
) -> list[tuple[LibraryFolder, int]]:
    majors = (major for major in range(7, 12) if major != framework.cudnn[0])
    return [
        (folder, major)
        for major in majors
        for folder in holders(library_file("cudnn", major, setup), libraries)
    ]
