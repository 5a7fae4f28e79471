"""driver.compat-library: a forward-compatibility libcuda loads where it cannot work."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Fix, Rule, Verdicts, check, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import DriverOffers, NvidiaStack
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.vendors import SmiReading
from accel_doctor.knowledge.error_codes import CudaError
from accel_doctor_checks.common.device_fixes import reboot
from accel_doctor_checks.common.nvidia_evidence import driver_errors, passed_if_cuda_answered
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.driver._libraries import (
    StrayCopy,
    compat_library_fails,
    copy_named_on_the_path,
    loaded_copy,
    stop_loading,
)
from accel_doctor_checks.driver._messages import (
    COMPAT_FOLDER,
    ERROR_803,
    ERROR_804,
    nvidia_smi_works,
    points_to_compat_library,
)

RULE = Rule(
    "driver.compat-library",
    "A forward-compatibility libcuda loads where it cannot work",
    symptom="CUDA error 803 or 804, while nvidia-smi works.",
    cause="A cuda-compat package supplies its own libcuda. That fails when it is older than the "
    "kernel driver (803), or when the GPU is not a data-centre model (804).",
    fix="Take the compat folder off LD_LIBRARY_PATH, or out of /etc/ld.so.conf.d.",
    sources="NVIDIA's CUDA forward-compatibility guide.",
    explains=OF_AN_UNUSABLE_DEVICE,
)


@check(RULE)
def on_this_machine(
    stack: NvidiaStack, host: Host, environment: Environment, offers: DriverOffers
) -> Verdicts:
    if not stack.libcuda or not compat_library_fails(stack, offers):
        yield passed_if_cuda_answered(stack)
        return
    copy = loaded_copy([stack.libcuda.library], offers)
    yield RULE.error(
        summary(gpu_unsupported=stack.cuda_init == CudaError.COMPAT_NOT_SUPPORTED_ON_DEVICE),
        [*driver_errors(stack), f"The driver is {stack.driver_version}."],
        *fixes(copy, host, environment, nvml_works=stack.nvml_init == 0),
    )


@ticket_check(RULE)
def in_a_log(
    ticket: Ticket, host: Host, environment: Environment, smi: SmiReading | None
) -> Verdicts:
    unsupported = ticket.shows(ERROR_804)
    line = unsupported or ticket.shows(ERROR_803)
    if line and points_to_compat_library(ticket, host, smi):
        copy = copy_named_on_the_path(environment, "compat")
        yield RULE.reported(
            summary(gpu_unsupported=bool(unsupported)),
            [line, ticket.shows(COMPAT_FOLDER)],
            *fixes(copy, host, environment, nvml_works=nvidia_smi_works(smi)),
        )


def summary(gpu_unsupported: bool) -> str:
    problem = "cannot serve this GPU" if gpu_unsupported else "does not fit the kernel driver"
    return f"A forward-compatibility libcuda loads in place of the driver's own, and {problem}."


def fixes(copy: StrayCopy, host: Host, environment: Environment, nvml_works: bool) -> Iterator[Fix]:
    yield stop_loading(copy, host, environment)
    yield Fix("use an image whose CUDA the host's driver supports, or upgrade that driver")
    if not nvml_works:
        yield reboot(host, ", if the driver was upgraded and nvidia-smi fails too")
