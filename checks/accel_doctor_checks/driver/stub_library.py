"""driver.stub-library: a toolkit's stub loads in place of the driver."""

from __future__ import annotations

from accel_doctor.api import Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import DriverOffers, NvidiaStack
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.knowledge.error_codes import (
    CudaError,
)
from accel_doctor_checks.common.nvidia_evidence import driver_errors, passed_if_cuda_answered
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.driver._libraries import (
    get_it_off_the_path,
    has_stub_nvml,
    stub_loads,
)
from accel_doctor_checks.driver._messages import folders, off_the_path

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
    "always run with libnvidia-ml.so that is installed with your NVIDIA Display Driver",
    "mixed up the stub version of NVML",
)


@check(RULE)
def on_this_machine(
    stack: NvidiaStack, host: Host, environment: Environment, offers: DriverOffers
) -> Verdicts:
    if not stub_loads(stack):
        yield passed_if_cuda_answered(stack)
        return
    libraries = (
        [stack.libcuda.library]
        if stack.libcuda and stack.cuda_init == CudaError.STUB_LIBRARY
        else []
    )
    libraries += [stack.nvml.library] if stack.nvml and has_stub_nvml(stack) else []
    yield RULE.found(
        "error" if stack.cuda_init else "warning",  # NCCL and monitors need NVML
        f"{libraries[0] or 'libcuda'} is a stub for linking, and loads in place of the driver.",
        driver_errors(stack),
        get_it_off_the_path(libraries, host, environment, offers),
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, environment: Environment, failure: Failure) -> Verdicts:
    on_path = folders(environment, "stubs") or ticket.line_with(r"/stubs/libcuda\.so")
    if quote := ticket.shows(MESSAGES) or (failure.no_device if on_path else ""):
        yield RULE.reported(
            "A toolkit's stub for linking loads in place of the driver.",
            [quote, ticket.line_with(r"/stubs\b")],
            off_the_path(environment, "stubs"),
        )
