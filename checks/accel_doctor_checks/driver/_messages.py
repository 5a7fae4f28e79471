"""The wordings that several driver rules weigh."""

from __future__ import annotations

from accel_doctor.api import pattern, sign
from accel_doctor.facts.host import Host
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.vendors import SmiReading

VERSION_MISMATCH = sign(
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
COMPAT_FOLDER = pattern(r"/compat\b|cuda-compat", "/compat", "cuda-compat")
STUB_NVML = sign(
    "always run with libnvidia-ml.so that is installed with your NVIDIA Display Driver",
    "mixed up the stub version of NVML",
)


def nvidia_smi_works(smi: SmiReading | None) -> bool:
    """Only nvidia-smi's own table gives the driver's CUDA version."""
    return bool(smi and smi.runtime)


def points_to_compat_library(ticket: Ticket, host: Host, smi: SmiReading | None) -> bool:
    """An upgrade without a reboot gives 803 and 804 too, but then nvidia-smi fails as well."""
    if ticket.shows(COMPAT_FOLDER):
        return True
    if ticket.shows(VERSION_MISMATCH):
        return False
    return bool(ticket.shows(ERROR_804) or host.container or nvidia_smi_works(smi))
