"""The fixes that install the build of Paddle, TensorFlow or JAX that fits an NVIDIA machine."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, install, swap, uninstall
from accel_doctor.facts.frameworks import Framework
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import CudaPlatform
from accel_doctor.facts.setup import Setup
from accel_doctor.knowledge import cuda
from accel_doctor.knowledge import frameworks as known
from accel_doctor.knowledge.versions import Version, parse, show
from accel_doctor_checks.common.cuda_builds import driver_runs

_DISTRIBUTIONS = {
    "paddle": r"paddlepaddle\w*",
    "tensorflow": r"tensorflow(_(cpu|gpu|rocm))?",
    "jax": r"jaxlib|jax_(cuda|rocm)\d+_(plugin|pjrt)",
}


def distributions(framework: Framework, setup: Setup) -> list[str]:
    installed = setup.packages.installed.items()
    return [p.name for name, p in installed if re.fullmatch(_DISTRIBUTIONS[framework.name], name)]


def replacement(framework: Framework, setup: Setup, what: str, *arguments: str) -> Fix:
    """The builds share their files, so the old one is removed before the new one is installed."""
    old = distributions(framework, setup)
    if old and not _is_the_same_distribution(framework, arguments[-1]):
        steps = swap(setup, uninstall(setup, *old), *arguments)
    else:
        steps = install(setup, *arguments)
    return Fix(f"install {what}", steps, "changes-packages")


def special_system_fix(name: str, host: Host) -> Fix | None:
    """The fix on a system for which the package index has no CUDA build of this framework."""
    title = known.TITLES[name]
    if host.windows and name != "paddle":
        return Fix(f"run {title} under WSL2: no current release uses a GPU on Windows itself")
    if host.jetson:
        description = f"install the {title} that is built for your JetPack release"
        return Fix(description, risk="changes-packages")
    return None


def fitting_fixes(framework: Framework, setup: Setup, newest: bool = False) -> list[Fix]:
    """Empty when no published build is known to fit. It keeps the release, unless `newest`."""
    if fix := special_system_fix(framework.name, setup.host):
        return [fix]
    choose = {"paddle": _paddle, "tensorflow": _tensorflow, "jax": _jax}[framework.name]
    if setup.platform and (arguments := choose(framework, setup, setup.platform, newest)):
        what = f"a CUDA build of {known.TITLES[framework.name]} that fits"
        return [replacement(framework, setup, what, *arguments)]
    return []


def _is_the_same_distribution(framework: Framework, wanted: str) -> bool:
    """Whether the installed CUDA build only gains an extra, or moves to another release."""
    same = ("tensorflow[", f"jax[cuda{show(framework.cuda)}]")
    return framework.backend == "cuda" and wanted.startswith(same)


def _capabilities(platform: CudaPlatform) -> list[Version]:
    return [gpu.capability for gpu in platform.gpus if gpu.capability]


def _paddle(framework: Framework, setup: Setup, platform: CudaPlatform, newest: bool) -> list[str]:
    gpus = _capabilities(platform)
    for toolkit in known.PADDLE_CUDAS:
        serves = all(gpu >= (6, 0) and cuda.first_toolkit(gpu) <= toolkit for gpu in gpus)
        is_installed = newest and toolkit == framework.cuda
        if serves and not is_installed and driver_runs(toolkit, platform, setup.host):
            index = f"{known.PADDLE_INDEX}/stable/cu{show(toolkit).replace('.', '')}/"
            return ["paddlepaddle-gpu", "--index-url", index]
    return []


def _tensorflow(
    framework: Framework, setup: Setup, platform: CudaPlatform, newest: bool
) -> list[str]:
    if any(gpu < (6, 0) for gpu in _capabilities(platform)):
        return []
    if platform.cuda_version >= (12,):
        if newest or parse(framework.version) < known.FIRST_TENSORFLOW_WITH_CUDA_WHEELS:
            return ["--upgrade", "tensorflow[and-cuda]"]
        return [f"tensorflow[and-cuda]=={framework.version}"]
    has_wheel = (3, 9) <= setup.interpreter.version[:2] <= (3, 11)
    if has_wheel and driver_runs((11, 8), platform, setup.host):
        return ["numpy<2", f"tensorflow[and-cuda]=={known.LAST_TENSORFLOW_FOR_CUDA_11}"]
    return []


def _jax(framework: Framework, setup: Setup, platform: CudaPlatform, newest: bool) -> list[str]:
    gpus = _capabilities(platform)
    for major in (13, 12) if framework.cuda == (13,) else (12,):
        serves = all(cuda.code_for(gpu, known.JAX_ARCHS[major]) for gpu in gpus)
        if serves and platform.cuda_version >= (major,):
            if parse(framework.version) < known.FIRST_JAX_WITH_PLUGINS:
                return ["--upgrade", f"jax[cuda{major}]"]
            jax = setup.packages.installed.get("jax")
            return [f"jax[cuda{major}]=={jax.version if jax else framework.version}"]
    return []
