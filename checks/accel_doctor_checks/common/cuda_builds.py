"""Whether a CUDA build, of any framework, fits this driver and these GPUs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from accel_doctor.api import Finding, Fix, Outcome, Rule, SetEnv
from accel_doctor.facts.devices import Device
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import CudaPlatform
from accel_doctor.knowledge import cuda
from accel_doctor.knowledge.versions import Version, parse, show
from accel_doctor_checks.common.device_fixes import upgrade_driver

# Choosing another build is slow, so it is put off until there is a finding.
Fixes = Callable[[], list[Fix]]


class CudaBuild(NamedTuple):
    name: str
    version: str
    cuda: Version
    archs: tuple[str, ...]


def from_source(name: str) -> Fix:
    return Fix(f"build {name} from source: no published build fits this GPU and driver")


def gpu_names(gpus: Iterable[Device]) -> str:
    return ", ".join(dict.fromkeys(gpu.name or gpu.label for gpu in gpus))


def driver_runs(needed: Version, platform: CudaPlatform, host: Host) -> bool:
    driver = None if host.jetson else platform.driver_version  # JetPack has its own numbers
    return cuda.driver_runs(needed, platform.cuda_version, driver, host.windows or host.wsl)


def driver_verdict(
    rule: Rule, build: CudaBuild, platform: CudaPlatform, host: Host, other_builds: Fixes
) -> Finding | Outcome:
    supported, driver = show(platform.cuda_version), platform.driver_version
    if not platform.cuda_version or not build.cuda:
        return Outcome.undetermined("the CUDA version of the driver or of the build is unknown")
    if platform.cuda_version >= build.cuda:
        return Outcome.passed(f"the driver supports CUDA {supported}")
    if driver_runs(build.cuda, platform, host):
        return Outcome.passed(
            f"a CUDA {supported} driver runs this CUDA {show(build.cuda)} build; only PTX compiled "
            f"at run time and a few newer calls would need a newer one"
        )
    floor = None if host.jetson else cuda.driver_floor(build.cuda, host.windows or host.wsl)
    needed = f"driver {floor} or newer" if floor else f"a driver for CUDA {build.cuda[0]}"
    fixes = other_builds()
    if _upgrade_would_help(build, platform, floor):
        fixes.append(upgrade_driver(host, f"upgrade to {needed}"))
    return rule.error(
        f"This {build.name} was built for CUDA {show(build.cuda)}, which needs {needed}. The "
        f"driver is {driver or 'older'}.",
        [f"{build.name} is {build.version}; the driver supports up to CUDA {supported}."],
        *(fixes or [from_source(build.name)]),
    )


def old_driver_in_a_log(rule: Rule, title: str, quote: str, host: Host, *fixes: Fix) -> Finding:
    summary = f"The driver is older than the CUDA that {title} was built for."
    return rule.reported(summary, [quote], *fixes, upgrade_driver(host))


def _upgrade_would_help(build: CudaBuild, platform: CudaPlatform, floor: str | None) -> bool:
    for capability in (gpu.capability for gpu in platform.gpus if gpu.capability):
        last_branch = cuda.generation(capability).last_driver_branch
        if last_branch and (not floor or parse(floor)[0] > last_branch):
            return False
        if build.archs and not cuda.code_for(capability, build.archs, build.cuda):
            return False
    return True


def arch_verdict(
    rule: Rule,
    build: CudaBuild,
    platform: CudaPlatform,
    environment: Environment,
    other_builds: Fixes,
) -> Finding | Outcome:
    known = [gpu for gpu in platform.gpus if gpu.capability]
    if not build.archs:
        return Outcome.undetermined(f"{build.name}'s files list no architectures")
    if not known:
        return Outcome.undetermined("the GPUs' capability is unknown")
    unserved = without_kernels(build.archs, build.cuda, platform)
    served = [gpu for gpu in known if gpu not in unserved]
    if not unserved:
        code = [cuda.code_for(gpu.capability, build.archs, build.cuda) for gpu in known]
        return Outcome.passed("through PTX, so the first start is slow" if "ptx" in code else "")
    fixes = other_builds()
    if served and all(gpu.uuid for gpu in served) and not environment.in_slurm_job:
        mask = SetEnv("CUDA_VISIBLE_DEVICES", ",".join(str(gpu.uuid) for gpu in served))
        fixes.append(Fix("use only the GPUs that this build serves", [mask]))
    return rule.found(
        "error" if known[0] in unserved else "warning",  # most jobs use cuda:0 alone
        f"{build.name} {build.version} has no kernels for the {gpu_names(unserved)}.",
        [
            *(
                f"{gpu.label} is {cuda.generation(gpu.capability).name}, capability "
                f"{show(gpu.capability)}."
                for gpu in unserved[:4]
            ),
            f"The build has code for {' '.join(build.archs)}.",
        ],
        *(fixes or [from_source(build.name)]),
    )


def no_kernels_in_a_log(rule: Rule, title: str, quote: str, *fixes: Fix) -> Finding:
    rebuild = Fix("if the error comes from an extension, build that again on this GPU")
    return rule.reported(f"{title} has no kernels for this GPU.", [quote], *fixes, rebuild)


def without_kernels(
    archs: tuple[str, ...], toolkit: Version, platform: CudaPlatform
) -> list[Device]:
    # PTX is compiled by the driver, which cannot read that of a newer toolkit.
    # A driver of an older major runs none of the build, which is a finding of its own.
    usable = ("binary",) if toolkit[:1] <= platform.cuda_version < toolkit else ("binary", "ptx")
    known = (gpu for gpu in platform.gpus if gpu.capability)
    return [gpu for gpu in known if cuda.code_for(gpu.capability, archs, toolkit) not in usable]
