"""Chooses the published build that fits: by GPU first, then driver, Python and system."""

from __future__ import annotations

from accel_doctor.facts.setup import Setup
from accel_doctor.knowledge import cuda, versions
from accel_doctor.knowledge.torch_builds import Build, builds
from accel_doctor.knowledge.versions import Version
from accel_doctor_checks.common.cuda_builds import driver_runs


def best_build(setup: Setup, any_python: bool = False) -> Build | None:
    """The user's version where a build of it fits, else the nearest. With no torch, the newest."""
    installed = setup.torch.release if setup.torch else ()
    fitting = [
        build
        for build in _candidates(installed)
        if _fits_machine(build, setup) and (any_python or _fits_python(build, setup, installed))
    ]
    if any_python:
        fitting = [build for build in fitting if build.pythons]
    return max(fitting, key=lambda build: _preference(build, setup, installed), default=None)


def same_build(setup: Setup) -> Build | None:
    """The published build that is installed, if it is one."""
    torch = setup.torch
    if not torch or torch.version.partition("+")[0] != versions.show(torch.release):
        return None  # a nightly, or a vendor's own
    return next(
        (b for b in builds() if (b.version, b.flavour) == (torch.release, torch.flavour)), None
    )


def _candidates(installed: Version) -> list[Build]:
    """The known builds. A release that is newer gets the flavours of the one before it."""
    known = list(builds())
    newest = max(build.version for build in known)
    same_series = [build.version for build in known if build.version[:2] == installed[:2]]
    if installed > max(same_series, default=newest):
        model = max(same_series, default=newest)
        release = versions.show(installed)
        like = [build for build in known if build.version == model]
        known += [build._replace(release=release, companions={}, pythons=None) for build in like]
    return known


def _fits_python(build: Build, setup: Setup, installed: Version) -> bool:
    interpreter = setup.interpreter
    if interpreter.implementation != "cpython" or interpreter.bits != 64:
        return False
    # A release that is installed has a wheel for this Python, and a ticket may not name its Python.
    if build.version == installed or not interpreter.version:
        return True
    return bool(build.pythons and build.pythons[0] <= interpreter.version[:2] <= build.pythons[1])


def _fits_machine(build: Build, setup: Setup) -> bool:
    host, platform = setup.host, setup.platform
    if host.glibc and host.glibc < build.oldest_glibc:
        return False
    if host.system == "darwin" and host.machine == "x86_64" and build.version >= (2, 3):
        return False
    if not platform:
        wanted = setup.other_vendor.torch_flavour if setup.other_vendor else "cpu"
        unpublished = not wanted or (wanted == "rocm" and host.system != "linux")
        return build.flavour.startswith(wanted) and not unpublished
    if not build.cuda or host.jetson:
        return False
    if not (archs := build.archs_on(host.machine)):
        return False
    capabilities = [gpu.capability for gpu in platform.gpus if gpu.capability]
    if any(cuda.code_for(capability, archs, build.cuda) != "binary" for capability in capabilities):
        return False
    return not platform.cuda_version or driver_runs(build.cuda, platform, host)


def _preference(build: Build, setup: Setup, installed: Version) -> tuple[object, ...]:
    if installed:
        series_apart = abs(_series(build.version) - _series(installed))
        nearness: tuple[int, ...] = (build.version == installed, -series_apart)
    else:
        nearness = ()
    # A flavour that the driver covers in full beats one that leans on minor-version compatibility.
    driver_cuda = setup.platform.cuda_version if setup.platform else ()
    covered = build.cuda <= driver_cuda
    closeness = build.cuda if covered else tuple(-part for part in build.cuda)
    default = covered and build.default_on_linux
    # Among ROCm's flavours, the newest whose architectures are known.
    rocm = bool(build.archs), versions.parse(build.flavour.removeprefix("rocm"))
    return (*nearness, build.version, covered, default, closeness, rocm)


def _series(version: Version) -> int:
    """Counts releases in a row: 1.13 was followed by 2.0."""
    major, minor = (*version, 0)[:2]
    return 14 * min(major - 1, 1) + 100 * max(major - 2, 0) + minor
