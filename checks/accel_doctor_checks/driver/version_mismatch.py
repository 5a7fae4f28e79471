"""driver.version-mismatch: the kernel module and the driver's libraries differ."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, pattern, ticket_check
from accel_doctor.facts.host import SYSTEM_FOLDERS, Environment, Host
from accel_doctor.facts.nvidia import DRIVER_FOLDERS, DriverOffers, NvidiaStack
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.vendors import SmiReading
from accel_doctor.knowledge.error_codes import CUDA_WRONG_LIBRARY, NvmlError
from accel_doctor_checks.common.device_fixes import reboot
from accel_doctor_checks.common.nvidia_evidence import driver_errors
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.driver._libraries import compat_library_fails, loaded_copy, stop_loading
from accel_doctor_checks.driver._messages import (
    ERROR_803,
    VERSION_MISMATCH,
    points_to_compat_library,
)

RULE = Rule(
    "driver.version-mismatch",
    "The kernel module and the driver's libraries differ",
    symptom='"Failed to initialize NVML: Driver/library version mismatch", or CUDA error 803.',
    cause="The driver's packages were upgraded, often unattended, while the old module stayed "
    "loaded. Less often, a copy of another driver's library is on the loader path.",
    fix="Reboot, or take the stray copy off the path. In a container, remove driver packages from "
    "the image: the runtime supplies the host's.",
    sources="NVIDIA's nvml.h and cuda.h.",
    explains=OF_AN_UNUSABLE_DEVICE,
)
MODULE_VERSION = pattern("NVRM version:", "NVRM version:")


@check(RULE)
def on_this_machine(
    stack: NvidiaStack, host: Host, environment: Environment, offers: DriverOffers
) -> Verdicts:
    nvml_differs = stack.nvml_init == NvmlError.LIB_RM_VERSION_MISMATCH
    cuda_differs = stack.cuda_init in CUDA_WRONG_LIBRARY and not compat_library_fails(stack, offers)
    if not nvml_differs and not cuda_differs:
        if stack.nvml_init != 0 and stack.cuda_init != 0:
            yield Outcome.undetermined("neither driver library started")
        return
    library = failing_library(stack)
    entry, cuda_works = offers.entry_of.get(library), stack.cuda_init == 0
    advice = fixes(host)
    # If CUDA works, the module is current and this copy of NVML is the stray one. A copy that
    # LD_LIBRARY_PATH offers may be stray too, and taking it off costs nothing to try. If its
    # folder is the driver's own, though, the reboot is the likelier cure and stays first.
    if entry or cuda_works:
        reboot_first = entry in (*DRIVER_FOLDERS, *SYSTEM_FOLDERS) and not cuda_works
        removal = stop_loading(loaded_copy([library], offers), host, environment)
        advice.insert(1 if reboot_first else 0, removal)
    in_file_name = re.search(r"\.so\.(\d{3,}[\d.]+)$", library)
    yield RULE.found(
        "warning" if cuda_works and entry else "error",
        summary(stack.kernel.version, in_file_name[1] if in_file_name else None),
        driver_errors(stack),
        *advice,
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host, smi: SmiReading | None) -> Verdicts:
    line = ticket.shows(VERSION_MISMATCH)
    if not line and not points_to_compat_library(ticket, host, smi):
        line = ticket.shows(ERROR_803)
    if line:
        yield RULE.reported(summary(), [line, ticket.shows(MODULE_VERSION)], *fixes(host))


def summary(module_version: str | None = None, library_version: str | None = None) -> str:
    module = f"module ({module_version})" if module_version else "module"
    libraries = f"libraries ({library_version})" if library_version else "libraries"
    return f"The loaded kernel {module} and the driver's {libraries} are different versions."


def fixes(host: Host) -> list[Fix]:
    if host.container:
        removal = "if nvidia-smi works on the host, remove the driver packages from the image"
    else:
        removal = "if a reboot changes nothing, remove the driver packages of every version but one"
    return [
        reboot(host, ", which loads the module that was installed with the libraries"),
        Fix(removal, risk="changes-system"),
    ]


def failing_library(stack: NvidiaStack) -> str:
    if stack.nvml and stack.nvml.init and stack.nvml.library:
        return stack.nvml.library
    return (stack.libcuda.library if stack.libcuda else None) or ""
