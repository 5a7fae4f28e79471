"""Driver libraries that do not belong to the loaded kernel module."""

from __future__ import annotations

import re

from accel_doctor.api import Fix
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import DriverOffers, NvidiaStack
from accel_doctor.knowledge.error_codes import (
    CUDA_WRONG_LIBRARY,
    CudaError,
)
from accel_doctor_checks.common.loader_fixes import folder_of, without


def stub_loads(stack: NvidiaStack) -> bool:
    return stack.cuda_init == CudaError.STUB_LIBRARY or has_stub_nvml(stack)


def has_stub_nvml(stack: NvidiaStack) -> bool:
    return bool(stack.nvml and stack.nvml.init and "/stubs/" in (stack.nvml.library or ""))


def compat_fails(stack: NvidiaStack, offers: DriverOffers) -> bool:
    if not stack.libcuda or stack.cuda_init not in CUDA_WRONG_LIBRARY:
        return False
    library = stack.libcuda.library or ""
    if re.search(r"/(cuda-)?compat[^/]*/", library):
        return True
    # An upgrade without a reboot gives both codes too, but then NVML fails as well.
    if not stack.nvml or stack.nvml.init != 0:
        return False
    apart = folder_of(library) != folder_of(stack.nvml.library)
    return stack.cuda_init == CudaError.COMPAT_NOT_SUPPORTED_ON_DEVICE or (
        apart and library in offers.entry_of
    )


def get_it_off_the_path(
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
