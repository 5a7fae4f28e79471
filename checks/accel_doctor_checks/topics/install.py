"""`explain install`: the command for this machine, and what to do when the network is poor."""

from __future__ import annotations

import re
from collections.abc import Iterator

from accel_doctor.api import Section, SetEnv, Step, shown_commands, topic, uv_command
from accel_doctor.facts.nvidia import NvidiaStack
from accel_doctor.facts.setup import Setup
from accel_doctor.knowledge.torch_builds import Build, index_url
from accel_doctor.knowledge.versions import show
from accel_doctor_checks.common.torch_choice import best_build, same_build
from accel_doctor_checks.common.torch_fixes import (
    ask_where_a_gpu_answers,
    build_steps,
    fitting_torch_fixes,
    venv_instead,
)
from accel_doctor_checks.common.torch_pins import index_arguments, requirements


def _command(setup: Setup, *steps: Step) -> list[str]:
    return shown_commands(steps, setup.host.shells)


@topic("install")
def install_torch(name: str, setup: Setup, stack: NvidiaStack | None) -> Iterator[Section]:
    python, platform = setup.interpreter, setup.platform
    machine = [f"Python {show(python.version)}  {python.executable}"]
    if platform:
        models = {f"{gpu.name} (capability {show(gpu.capability) or '?'})" for gpu in platform.gpus}
        machine.append(
            f"{', '.join(sorted(models))}, driver {platform.driver_version} (up to CUDA "
            f"{show(platform.cuda_version)})"
        )
    elif setup.other_vendor:
        machine.append(f"The accelerators here are {setup.other_vendor.title}'s.")
    elif stack:
        problem = (
            "An NVIDIA card is here, but its driver does not answer, and the build depends on "
            "both. Start with:"
        )
        yield Section([*machine, problem, "  accel-doctor run"])
        return
    elif advice := ask_where_a_gpu_answers(setup):
        lines = [f"No GPU is here, so {advice.description}:", *_command(setup, *advice.steps)]
        yield Section([*machine, *lines])
        return
    else:
        machine.append(
            "No NVIDIA GPU was found, so this is the CPU build. For a cluster, ask on a GPU node."
        )
    yield Section(machine)
    fixes, build = fitting_torch_fixes(setup), best_build(setup)
    if not fixes:
        yield Section(
            ["No published build fits this GPU, driver and system. Build torch from source."]
        )
    if build and build == same_build(setup):
        yield Section(["That build is already installed."])
    for fix in fixes:
        if fix.steps:
            yield Section([f"To {fix.description}:", *_command(setup, *fix.steps)])
        else:
            yield Section([f"You need to {fix.description}."])
    if platform:
        yield Section(
            ["The wheels bring CUDA and cuDNN with them. Only the driver has to be on the system."]
        )
    if build:
        setup = venv_instead(setup) or setup
        yield from _slow_network(setup, build)
        yield _no_network(setup, build)


def _slow_network(setup: Setup, build: Build) -> Iterator[Section]:
    pins, index = requirements(setup, build), index_arguments(setup, build.flavour)
    if uv_command(setup):
        patient = [SetEnv("UV_HTTP_TIMEOUT", "600"), *build_steps(setup, build, pins, index)]
    else:
        patient = build_steps(setup, build, pins, ["--timeout", "600", "--retries", "10", *index])
    yield Section(["On a slow network, allow a longer timeout:", *_command(setup, *patient)])
    on_linux = (setup.host.system, setup.host.machine) == ("linux", "x86_64")
    if not index or (build.default_on_linux and on_linux):
        mirror = "Or use any mirror of the default package index, which has this very build:"
        if index:
            # There its version has no flavour, and only === tells it from one that has.
            pins = [re.sub(r"==([\d.]+)(\+.*)?$", r"===\1", pin) for pin in pins]
    else:
        mirror = (
            f"Or use a mirror of PyTorch's own {build.flavour} index. A mirror of the default "
            "index has another build:"
        )
    steps = build_steps(setup, build, pins, ["--index-url", "MIRROR_URL"])
    yield Section([mirror, *_command(setup, *steps)])


def _no_network(setup: Setup, build: Build) -> Section:
    host, python = setup.host, show(setup.interpreter.version[:2])
    pins, index = requirements(setup, build), index_arguments(setup, build.flavour)
    wheel = f"{pins[0].replace('==', '-')}-{_wheel_tags(setup, build)}.whl"
    download = ["python", "-m", "pip", "download", "--dest", "wheels", *pins, *index]
    offline = build_steps(setup, build, pins, ["--no-index", "--find-links", "wheels"])
    return Section(
        [
            f"With no network, the file to fetch is {wheel}, from "
            f"{index_url(build.flavour)}/torch/. It needs its dependencies too, so on a connected "
            f"{host.system} {host.machine} machine with Python {python} run:",
            *_command(setup, download),
            "Then copy that folder here, and run:",
            *_command(setup, *offline),
        ]
    )


def _wheel_tags(setup: Setup, build: Build) -> str:
    host, version = setup.host, setup.interpreter.version[:2]
    python = "cp" + "".join(map(str, version))
    if host.windows:
        return f"{python}-{python}-win_amd64"
    if host.system == "darwin":
        return f"{python}-none-macosx_*_{host.machine}"
    abi = f"{python}m" if version < (3, 8) else python
    system = "manylinux_2_28" if build.oldest_glibc >= (2, 28) else "linux"
    return f"{python}-{abi}-{system}_{host.machine}"
