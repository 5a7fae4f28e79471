"""driver.version-mismatch: the kernel module and the driver's libraries differ."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, ticket_check
from accel_doctor.facts.host import SYSTEM_FOLDERS, Environment, Host
from accel_doctor.facts.nvidia import DRIVER_FOLDERS, DriverOffers, NvidiaStack
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.vendors import SmiReading
from accel_doctor.knowledge.error_codes import (
    CUDA_WRONG_LIBRARY,
    NvmlError,
)
from accel_doctor_checks.common.device_fixes import reboot
from accel_doctor_checks.common.nvidia_evidence import driver_errors
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.driver._libraries import (
    compat_fails,
    get_it_off_the_path,
)
from accel_doctor_checks.driver._messages import ERROR_803, TWO_VERSIONS, compat_is_suspect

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


@check(RULE)
def on_this_machine(
    stack: NvidiaStack, host: Host, environment: Environment, offers: DriverOffers
) -> Verdicts:
    cuda_differs = stack.cuda_init in CUDA_WRONG_LIBRARY and not compat_fails(stack, offers)
    if stack.nvml_init != NvmlError.LIB_RM_VERSION_MISMATCH and not cuda_differs:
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
        fixes.insert(position, get_it_off_the_path([library], host, environment, offers))
    if host.container:
        fixes.append(
            Fix("if nvidia-smi works on the host, remove the driver packages from the image")
        )
    module = f"module ({stack.kernel.version})" if stack.kernel.version else "module"
    yield RULE.found(
        "warning" if stack.cuda_init == 0 and library in offers.entry_of else "error",
        f"The loaded kernel {module} and the driver's libraries{f' ({named[1]})' if named else ''} "
        "are different versions.",
        driver_errors(stack),
        *fixes,
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host, smi: SmiReading | None) -> Verdicts:
    by_code = "" if compat_is_suspect(ticket, host, smi) else ticket.shows(ERROR_803)
    if quote := ticket.shows(TWO_VERSIONS) or by_code:
        yield RULE.reported(
            "The loaded kernel module and the driver's libraries are different versions.",
            [quote, ticket.line_with(r"NVRM version:")],
            reboot(host, ", which loads the module that was installed with the libraries"),
            Fix(
                "if a reboot changes nothing, remove the driver packages of every version but "
                "one, also from a container's image",
                risk="changes-system",
            ),
        )
