"""Driver libraries that do not belong to the loaded kernel module."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Outcome, Verdicts, check
from accel_doctor.facts.host import SYSTEM_FOLDERS, Environment, Host
from accel_doctor.facts.nvidia import DRIVER_FOLDERS, DriverOffers, NvidiaStack
from accel_doctor_checks.common.device_fixes import reboot
from accel_doctor_checks.common.loader_fixes import folder_of, without
from accel_doctor_checks.common.nvidia_evidence import answers, unless_cuda_answered
from accel_doctor_checks.device_rules import COMPAT_LIBRARY, STUB_LIBRARY, VERSION_MISMATCH

_STUB = 34
_MISMATCH = 803
_COMPAT_UNSUPPORTED = 804
_NVML_MISMATCH = 18


def stub_loads(stack: NvidiaStack) -> bool:
    return stack.cuda_init == _STUB or _has_stub_nvml(stack)


def _has_stub_nvml(stack: NvidiaStack) -> bool:
    return bool(stack.nvml and stack.nvml.init and "/stubs/" in (stack.nvml.library or ""))


@check(STUB_LIBRARY)
def stub(
    stack: NvidiaStack, host: Host, environment: Environment, offers: DriverOffers
) -> Verdicts:
    if not stub_loads(stack):
        yield unless_cuda_answered(stack)
        return
    libraries = [stack.libcuda.library] if stack.libcuda and stack.cuda_init == _STUB else []
    libraries += [stack.nvml.library] if stack.nvml and _has_stub_nvml(stack) else []
    yield STUB_LIBRARY.found(
        "error" if stack.cuda_init else "warning",  # NCCL and monitors need NVML
        f"{libraries[0] or 'libcuda'} is a stub for linking, and loads in place of the driver.",
        answers(stack),
        _get_it_off_the_path(libraries, host, environment, offers),
    )


@check(COMPAT_LIBRARY)
def compat(
    stack: NvidiaStack, host: Host, environment: Environment, offers: DriverOffers
) -> Verdicts:
    if not stack.libcuda or not _compat_fails(stack, offers):
        yield unless_cuda_answered(stack)
        return
    problem = (
        "does not fit the kernel driver"
        if stack.cuda_init == _MISMATCH
        else "cannot serve this GPU"
    )
    yield COMPAT_LIBRARY.error(
        f"A forward-compatibility libcuda loads in place of the driver's own, and {problem}.",
        [*answers(stack), f"The driver is {stack.driver_version}."],
        _get_it_off_the_path([stack.libcuda.library], host, environment, offers),
    )


def _compat_fails(stack: NvidiaStack, offers: DriverOffers) -> bool:
    if not stack.libcuda or stack.cuda_init not in (_MISMATCH, _COMPAT_UNSUPPORTED):
        return False
    library = stack.libcuda.library or ""
    if re.search(r"/(cuda-)?compat[^/]*/", library):
        return True
    # An upgrade without a reboot gives both codes too, but then NVML fails as well.
    if not stack.nvml or stack.nvml.init != 0:
        return False
    apart = folder_of(library) != folder_of(stack.nvml.library)
    return stack.cuda_init == _COMPAT_UNSUPPORTED or (apart and library in offers.entry_of)


@check(VERSION_MISMATCH)
def mismatch(
    stack: NvidiaStack, host: Host, environment: Environment, offers: DriverOffers
) -> Verdicts:
    cuda_differs = stack.cuda_init in (_MISMATCH, _COMPAT_UNSUPPORTED) and not _compat_fails(
        stack, offers
    )
    if stack.nvml_init != _NVML_MISMATCH and not cuda_differs:
        if stack.nvml_init != 0 and stack.cuda_init != 0:
            yield Outcome.undetermined("neither driver library started")
        return
    library = stack.nvml.library if stack.nvml and stack.nvml.init else None
    library = library or (stack.libcuda.library if stack.libcuda else None)
    named = re.search(r"\.so\.(\d{3,}[\d.]+)$", library or "")
    fixes = [reboot(host, ", which loads the module that was installed with the libraries")]
    # If CUDA works, the module is current and this copy of NVML is the stray one. A copy that a
    # variable offers may be stray too, and taking it off costs nothing to try.
    if library in offers.entry_of or stack.cuda_init == 0:
        is_the_driver = offers.entry_of.get(library or "") in (*DRIVER_FOLDERS, *SYSTEM_FOLDERS)
        position = 1 if is_the_driver and stack.cuda_init != 0 else 0
        fixes.insert(position, _get_it_off_the_path([library], host, environment, offers))
    if host.container:
        fixes.append(
            Fix("if nvidia-smi works on the host, remove the driver packages from the image")
        )
    module = f"module ({stack.kernel.version})" if stack.kernel.version else "module"
    yield VERSION_MISMATCH.found(
        "warning" if stack.cuda_init == 0 and library in offers.entry_of else "error",
        f"The loaded kernel {module} and the driver's libraries{f' ({named[1]})' if named else ''} "
        "are different versions.",
        answers(stack),
        *fixes,
    )


def _get_it_off_the_path(
    libraries: list[str | None], host: Host, environment: Environment, offers: DriverOffers
) -> Fix:
    found = {entry for library, entry in offers.entry_of.items() if library in libraries}
    # The next folder on the path may be another of the same kind.
    found |= {e for e in offers.entry_of.values() if found and re.search(r"/(stubs|compat)\b", e)}
    if found:
        step = without(environment, "LD_LIBRARY_PATH", found)
        return Fix(f"take {', '.join(sorted(found))} off LD_LIBRARY_PATH", [step])
    folder = folder_of(libraries[0])
    if not re.search(r"/(stubs|compat)\b", folder):
        return Fix(
            "find the stray copy in the loader's cache and remove its package (often cuda-compat), "
            "or use an image whose CUDA the driver supports",
            [["/sbin/ldconfig", "-p"]],
        )
    # This belongs inside a container, not on its host.
    sudo = () if host.is_root else ("sudo",)
    return Fix(
        f"move {folder} out of the loader's way",
        [(*sudo, "mv", folder, f"{folder}.disabled"), (*sudo, "ldconfig")],
        "changes-system",
    )
