"""The fixes that install the build of Paddle, TensorFlow or JAX that fits an NVIDIA machine."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, install, swap, uninstall
from accel_doctor.facts.frameworks import Framework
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
    """The builds share their files, so the old one goes before the new one is installed."""
    old = distributions(framework, setup)
    wanted = re.match(r"tensorflow\[|jax\[cuda(\d+)", arguments[-1])
    if wanted and framework.backend == "cuda" and wanted[1] in (None, show(framework.cuda)):
        old = []  # it only gains the extra, or another release
    steps = swap(setup, uninstall(setup, *old), *arguments) if old else install(setup, *arguments)
    return Fix(f"install {what}", steps, "changes-packages")


def fitting_fixes(framework: Framework, setup: Setup, newest: bool = False) -> list[Fix]:
    """Empty when no published build is known to fit. It keeps the release, unless `newest`."""
    title, host, platform = known.TITLES[framework.name], setup.host, setup.platform
    if host.windows and framework.name != "paddle":
        return [Fix(f"run {title} under WSL2: no current release uses a GPU on Windows itself")]
    if host.jetson:
        return [
            Fix(
                f"install the {title} that is built for your JetPack release",
                risk="changes-packages",
            )
        ]
    if not platform:
        return []
    choose = {"paddle": _paddle, "tensorflow": _tensorflow, "jax": _jax}[framework.name]
    arguments = choose(framework, setup, platform, newest)
    return (
        [replacement(framework, setup, f"a CUDA build of {title} that fits", *arguments)]
        if arguments
        else []
    )


def _capabilities(platform: CudaPlatform) -> list[Version]:
    return [gpu.capability for gpu in platform.gpus if gpu.capability]


def _paddle(framework: Framework, setup: Setup, platform: CudaPlatform, newest: bool) -> list[str]:
    gpus = _capabilities(platform)
    for toolkit in known.PADDLE_CUDAS:
        serves = all(gpu >= (6, 0) and cuda.first_toolkit(gpu) <= toolkit for gpu in gpus)
        tried = newest and toolkit == framework.cuda
        if serves and not tried and driver_runs(toolkit, platform, setup.host):
            index = f"{known.PADDLE_INDEX}/stable/cu{show(toolkit).replace('.', '')}/"
            return ["paddlepaddle-gpu", "--index-url", index]
    return []


def _tensorflow(
    framework: Framework, setup: Setup, platform: CudaPlatform, newest: bool
) -> list[str]:
    if any(gpu < (6, 0) for gpu in _capabilities(platform)):
        return []
    if platform.cuda_version >= (12,):
        keep = not newest and parse(framework.version) >= known.FIRST_TENSORFLOW_WITH_CUDA_WHEELS
        return (
            [f"tensorflow[and-cuda]=={framework.version}"]
            if keep
            else ["--upgrade", "tensorflow[and-cuda]"]
        )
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
