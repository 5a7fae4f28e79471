"""The wordings that several driver rules weigh."""

from __future__ import annotations

from accel_doctor.api import Fix, sign
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.vendors import SmiReading
from accel_doctor_checks.common.loader_fixes import without

TWO_VERSIONS = sign(
    "Driver/library version mismatch",
    "NVML_ERROR_LIB_RM_VERSION_MISMATCH",
    "NVMLError_LibRmVersionMismatch",
    "NVML/RM version mismatch",
    "NVRM: API mismatch",
    "kernel version … does not match DSO version",
)
ERROR_803 = sign(
    "system has unsupported display driver",
    "display driver / cuda driver combination",
    "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
    "cudaErrorSystemDriverMismatch",
    "cudaGetDeviceCount … Error 803",
    "CUDA error 803",
)
ERROR_804 = sign(
    "forward compatibility was attempted",
    "CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE",
    "cudaErrorCompatNotSupportedOnDevice",
    "cudaGetDeviceCount … Error 804",
    "CUDA error 804",
)


def folders(environment: Environment, kind: str) -> list[str]:
    return [entry for entry in environment.entries("LD_LIBRARY_PATH") if f"/{kind}" in entry]


def off_the_path(environment: Environment, kind: str) -> Fix:
    if found := folders(environment, kind):
        step = without(environment, "LD_LIBRARY_PATH", found)
        return Fix(f"take {', '.join(found)} off LD_LIBRARY_PATH", [step])
    return Fix(
        f"take the {kind} folder off LD_LIBRARY_PATH and out of /etc/ld.so.conf.d; this shows "
        "what loads",
        [["sh", "-c", "echo $LD_LIBRARY_PATH; /sbin/ldconfig -p | grep libcuda.so"]],
    )


def compat_is_suspect(ticket: Ticket, host: Host, smi: SmiReading | None) -> bool:
    """An upgrade without a reboot gives 803 and 804 too, but then nvidia-smi fails as well."""
    if ticket.line_with(r"/compat\b|cuda-compat"):
        return True
    if ticket.shows(TWO_VERSIONS):
        return False
    return bool(ticket.shows(ERROR_804) or host.container or (smi and smi.runtime))
