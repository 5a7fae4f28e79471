"""The CUDA libraries that Paddle, TensorFlow and JAX need."""

from __future__ import annotations

import re
from collections.abc import Callable

from accel_doctor.api import Finding, Fix, Outcome, Rule, SetEnv, Verdicts, install
from accel_doctor.facts.frameworks import CudaLibraries, Framework, LibraryFolder
from accel_doctor.facts.host import Host
from accel_doctor.facts.setup import Setup
from accel_doctor.knowledge.frameworks import TITLES
from accel_doctor.knowledge.versions import show
from accel_doctor_checks.common.framework_fixes import fitting_fixes
from accel_doctor_checks.common.frameworks import NOT_CUDA, softened
from accel_doctor_checks.common.loader_messages import loader_variable


def library_file(stem: str, major: int, setup: Setup) -> str:
    return f"{stem}64_{major}.dll" if setup.host.windows else f"lib{stem}.so.{major}"


def folders_with(file: str, libraries: CudaLibraries, on_path: bool = True) -> list[LibraryFolder]:
    """A name may go on with a minor version, as libcudart.so.11.0 and cudart64_110.dll do."""
    pattern = re.escape(file).replace(r"\.dll", r"\d?\.dll") + r"(\.\d+)*"
    folders = (folder for folder in libraries.folders if folder.on_path == on_path)
    return [f for f in folders if any(re.fullmatch(pattern, name) for name in f.names)]


def judge_cuda_builds(
    frameworks: list[Framework],
    libraries: CudaLibraries,
    setup: Setup,
    judge: Callable[[Framework, CudaLibraries, Setup], Verdicts],
) -> Verdicts:
    """Run `judge` on each framework that is a CUDA build, on a machine where CUDA answers."""
    yield NOT_CUDA
    for framework in frameworks:
        if framework.backend != "cuda" or not setup.platform:
            continue
        if framework.binaries and framework.cuda and framework.cudnn:
            yield from softened(framework.name, setup, judge(framework, libraries, setup))
        else:
            title = TITLES[framework.name]
            yield Outcome.undetermined(f"{title}'s binaries do not show what they load")


def absent_for_a_framework(
    rule: Rule,
    files: list[str],
    framework: Framework,
    libraries: CudaLibraries,
    host: Host,
    install_fixes: list[Fix],
) -> Finding:
    """`install_fixes` are given unless the first file is merely off the loader's path."""
    variable = loader_variable(host)
    if off_path := folders_with(files[0], libraries, on_path=False):
        folder = off_path[0].path
        evidence = f"{files[0]} is in {folder}, which is not on {variable}."
        fixes = [Fix(f"put that folder on {variable}", [SetEnv(variable, folder, prepend=True)])]
    else:
        evidence = f"It is in none of the environment's or the system's folders, nor on {variable}."
        fixes = install_fixes
    summary = f"{TITLES[framework.name]} needs {', '.join(files[:4])}, which cannot be found."
    return rule.error(summary, [evidence], *fixes)


def cudnn_fixes(framework: Framework, setup: Setup) -> list[Fix]:
    cudnn, major = show(framework.cudnn), framework.cuda[0]
    by_hand = f"install all files of cuDNN {cudnn} for CUDA {major}"
    if setup.host.windows:
        by_hand += ", in the toolkit's bin folder"
    if f"nvidia_cudnn_cu{major}" in setup.packages.installed:
        pin = f"nvidia-cudnn-cu{major}>={cudnn},<{framework.cudnn[0] + 1}"
        steps = install(setup, pin, reinstall=True)
        fixes = [Fix("install the cuDNN wheel that it asks for", steps, "changes-packages")]
    else:
        fixes = [] if setup.host.windows else fitting_fixes(framework, setup)
    return [*fixes, Fix(by_hand, risk="changes-system")]


def other_cudnns(
    framework: Framework, libraries: CudaLibraries, setup: Setup
) -> list[tuple[LibraryFolder, int]]:
    """Each folder with a cuDNN of another major than the framework's, and that major."""
    majors = (major for major in range(7, 12) if major != framework.cudnn[0])
    return [
        (folder, major)
        for major in majors
        for folder in folders_with(library_file("cudnn", major, setup), libraries)
    ]
