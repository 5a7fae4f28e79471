"""CUDA and cuDNN libraries that are absent, replaced, or of the wrong version."""

from __future__ import annotations

from accel_doctor.api import Fix, Verdicts, sign, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor_checks.common.missing_libraries import absent_in_a_log, report_from_a_log
from accel_doctor_checks.common.shadowing import unshadow_from_a_log
from accel_doctor_checks.pytorch.libraries import CUDNN_MISMATCH, CUDNN_MISSING

NO_CUDNN = sign(
    "Cannot load cudnn shared library",
    "Unable to load cuDNN. Is it installed?",
    "cudnn.h: No such file or directory",
    "cudnn_dso_handle should not be null",
    "Cannot load symbol cudnnCreateTensorDescriptor",
    "Cannot load symbol cudnnGetVersion",
    "Cannot invoke method cudnnGetVersion",
)
OTHER_CUDNN = sign(
    "cuDNN version incompatibility",
    "cuDNN version mismatch",
    "Loaded runtime CuDNN library … but source was compiled with",
    "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH",
    "CUDNN_STATUS_VERSION_MISMATCH",
    "cuDNN version … is not compatible with devices with SM",
    "Found cuDNN version … but JAX was built against",
    "Outdated cuDNN installation found",
    "PyTorch already comes bundled with cuDNN",
    "CuDNN library needs to have matching major version",
    "CuDNN library major and minor version needs to match",
)
PADDLES_CUDNN = sign("Paddle is compiled with CUDNN … but CUDNN version in your machine is")


@ticket_check(CUDNN_MISSING)
def cudnn_missing(ticket: Ticket, failure: Failure, host: Host) -> Verdicts:
    absent = {name: quote for name, quote in absent_in_a_log(ticket).items() if "cudnn" in name}
    if not absent and (quote := ticket.shows(NO_CUDNN)):
        absent = {"cuDNN": quote}
    yield from report_from_a_log(CUDNN_MISSING, absent, ticket, failure, host)


@ticket_check(CUDNN_MISMATCH)
def cudnn_mismatch(
    ticket: Ticket, environment: Environment, host: Host, failure: Failure
) -> Verdicts:
    if quote := ticket.shows(OTHER_CUDNN) or ticket.shows(PADDLES_CUDNN):
        fixes = [
            unshadow_from_a_log(
                environment, host, "cudnn" if "cudnn" in str(environment.variables) else "cud"
            ),
            Fix("install the cuDNN that the framework was compiled with", risk="changes-packages"),
        ]
        finding = CUDNN_MISMATCH.reported(
            "The cuDNN that loads is not one that the framework can use.",
            [quote],
            *(fixes if "PyTorch" in quote else reversed(fixes)),
        )
        yield from [finding] if ticket.shows(OTHER_CUDNN) else failure.as_side_note(finding)
