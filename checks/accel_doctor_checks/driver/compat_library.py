"""driver.compat-library: a forward-compatibility libcuda loads where it cannot work."""

from __future__ import annotations

from accel_doctor.api import Fix, Rule, Verdicts, check, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import DriverOffers, NvidiaStack
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.vendors import SmiReading
from accel_doctor.knowledge.error_codes import (
    CudaError,
)
from accel_doctor_checks.common.device_fixes import reboot
from accel_doctor_checks.common.nvidia_evidence import driver_errors, passed_if_cuda_answered
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.driver._libraries import compat_fails, get_it_off_the_path
from accel_doctor_checks.driver._messages import (
    ERROR_803,
    ERROR_804,
    compat_is_suspect,
    off_the_path,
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
    if not stack.libcuda or not compat_fails(stack, offers):
        yield passed_if_cuda_answered(stack)
        return
    problem = (
        "does not fit the kernel driver"
        if stack.cuda_init == CudaError.SYSTEM_DRIVER_MISMATCH
        else "cannot serve this GPU"
    )
    yield RULE.error(
        f"A forward-compatibility libcuda loads in place of the driver's own, and {problem}.",
        [*driver_errors(stack), f"The driver is {stack.driver_version}."],
        get_it_off_the_path([stack.libcuda.library], host, environment, offers),
    )


@ticket_check(RULE)
def in_a_log(
    ticket: Ticket, host: Host, environment: Environment, smi: SmiReading | None
) -> Verdicts:
    quote = ticket.shows(ERROR_804) or ticket.shows(ERROR_803)
    if quote and compat_is_suspect(ticket, host, smi):
        yield RULE.reported(
            "A forward-compatibility libcuda loads in place of the driver's own, and cannot work "
            "here.",
            [quote, ticket.line_with(r"/compat\b|cuda-compat")],
            off_the_path(environment, "compat"),
            Fix("use an image whose CUDA the host's driver supports, or upgrade that driver"),
            reboot(host, ", if the driver was upgraded and nvidia-smi fails too"),
        )
