"""driver.stub-library: a toolkit's stub loads in place of the driver."""

from __future__ import annotations

from accel_doctor.api import Rule, Severity, Verdicts, check, pattern, sign, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import DriverOffers, NvidiaStack
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.knowledge.error_codes import CudaError
from accel_doctor_checks.common.nvidia_evidence import driver_errors, passed_if_cuda_answered
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.driver._libraries import (
    copy_named_on_the_path,
    loaded_copy,
    stop_loading,
    stub_nvml_loads,
)
from accel_doctor_checks.driver._messages import STUB_NVML

RULE = Rule(
    "driver.stub-library",
    "A toolkit's stub loads in place of the driver",
    symptom='CUDA error 34, "CUDA driver is a stub library".',
    cause="The toolkit's stubs folder holds empty libraries for linking. It was left on the loader "
    "path, usually after a build.",
    fix="Take the stubs folder off LD_LIBRARY_PATH, or remove the link to it.",
    sources="NVIDIA's nvml.h and cuda.h.",
    explains=OF_AN_UNUSABLE_DEVICE,
)
MESSAGES = sign(
    "driver is a stub library",
    "CUDA_ERROR_STUB_LIBRARY",
    "cudaErrorStubLibrary",
    "cudaGetDeviceCount … Error 34",
    "cuInit … ERROR (34)",
    "CudaAPIError: [34]",
)
STUBS_FOLDER = pattern(r"/stubs\b", "/stubs")
STUB_LIBCUDA = pattern(r"/stubs/libcuda\.so", "/stubs/libcuda.so")


@check(RULE)
def on_this_machine(
    stack: NvidiaStack, host: Host, environment: Environment, offers: DriverOffers
) -> Verdicts:
    stubs = []
    if stack.libcuda and stack.cuda_init == CudaError.STUB_LIBRARY:
        stubs.append(stack.libcuda.library)
    if stack.nvml and stub_nvml_loads(stack):
        stubs.append(stack.nvml.library)
    if not stubs:
        yield passed_if_cuda_answered(stack)
        return
    yield RULE.found(
        severity(cuda_works=not stack.cuda_init),
        summary(stubs[0]),
        driver_errors(stack),
        stop_loading(loaded_copy(stubs, offers), host, environment),
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host, environment: Environment, failure: Failure) -> Verdicts:
    copy = copy_named_on_the_path(environment, "stubs")
    cuda_error_line = ticket.shows(MESSAGES)
    line = cuda_error_line or ticket.shows(STUB_NVML)
    if not line and failure.no_device and (copy.entries or ticket.shows(STUB_LIBCUDA)):
        line = failure.no_device
    if line:
        yield RULE.reported(
            summary(),
            [line, ticket.shows(STUBS_FOLDER)],
            stop_loading(copy, host, environment),
            severity=severity(cuda_works=bool(failure.device_works) and not cuda_error_line),
        )


def summary(library: str | None = None) -> str:
    stub = (
        f"{library}, a toolkit's stub for linking," if library else "A toolkit's stub for linking"
    )
    return f"{stub} loads in place of the driver."


def severity(cuda_works: bool) -> Severity:
    """A stub of NVML alone lets CUDA start, but NCCL and monitoring tools need NVML."""
    return "warning" if cuda_works else "error"
