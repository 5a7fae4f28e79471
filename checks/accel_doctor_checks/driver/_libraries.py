"""Copies of the driver's libraries that do not belong to the loaded kernel module."""

from __future__ import annotations

import re
from typing import NamedTuple

from accel_doctor.api import Fix
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import DriverOffers, NvidiaStack
from accel_doctor.knowledge.error_codes import CUDA_WRONG_LIBRARY, CudaError
from accel_doctor_checks.common.loader_fixes import folder_of, without

STUBS_OR_COMPAT = r"/(stubs|compat)\b"


class StrayCopy(NamedTuple):
    """What is known of the way in which the loader finds a wrong library."""

    entries: list[str]  # the items of LD_LIBRARY_PATH that offer it
    folder: str = ""  # where it was loaded from, which a log does not tell


def stub_loads(stack: NvidiaStack) -> bool:
    return stack.cuda_init == CudaError.STUB_LIBRARY or stub_nvml_loads(stack)


def stub_nvml_loads(stack: NvidiaStack) -> bool:
    return bool(stack.nvml and stack.nvml.init and "/stubs/" in (stack.nvml.library or ""))


def compat_library_fails(stack: NvidiaStack, offers: DriverOffers) -> bool:
    if not stack.libcuda or stack.cuda_init not in CUDA_WRONG_LIBRARY:
        return False
    library = stack.libcuda.library or ""
    if re.search(r"/(cuda-)?compat[^/]*/", library):
        return True
    # An upgrade without a reboot gives both codes too, but then NVML fails as well.
    if not stack.nvml or stack.nvml.init != 0:
        return False
    if stack.cuda_init == CudaError.COMPAT_NOT_SUPPORTED_ON_DEVICE:
        return True
    return library in offers.entry_of and folder_of(library) != folder_of(stack.nvml.library)


def loaded_copy(libraries: list[str | None], offers: DriverOffers) -> StrayCopy:
    entries = {entry for library, entry in offers.entry_of.items() if library in libraries}
    if entries:  # The next folder on the path may be another of the same kind.
        entries |= {e for e in offers.entry_of.values() if re.search(STUBS_OR_COMPAT, e)}
    return StrayCopy(sorted(entries), folder_of(libraries[0]))


def copy_named_on_the_path(environment: Environment, folder_name: str) -> StrayCopy:
    """In a log, only the name of a folder shows what it holds."""
    entries = environment.entries("LD_LIBRARY_PATH")
    return StrayCopy([entry for entry in entries if f"/{folder_name}" in entry])


def stop_loading(copy: StrayCopy, host: Host, environment: Environment) -> Fix:
    if copy.entries:
        step = without(environment, "LD_LIBRARY_PATH", copy.entries)
        # A pasted script may refer to other variables, whose values the log does not give.
        steps = [] if "$" in (step.value or "") else [step]
        return Fix(f"take {', '.join(copy.entries)} off LD_LIBRARY_PATH", steps)
    if not copy.folder:
        return Fix(
            "take that library's folder off LD_LIBRARY_PATH and out of /etc/ld.so.conf.d; this "
            "shows what loads",
            [["sh", "-c", "echo $LD_LIBRARY_PATH; /sbin/ldconfig -p | grep libcuda.so"]],
        )
    if not re.search(STUBS_OR_COMPAT, copy.folder):
        return Fix(
            "find the stray copy in the loader's cache and remove its package (often cuda-compat)",
            [["/sbin/ldconfig", "-p"]],
        )
    # `host.as_root` is for commands on a container's host, and these belong inside it.
    sudo = () if host.is_root else ("sudo",)
    return Fix(
        f"move {copy.folder} out of the loader's way",
        [(*sudo, "mv", copy.folder, f"{copy.folder}.disabled"), (*sudo, "ldconfig")],
        "changes-system",
    )
