"""The signs that a job cannot reach NVIDIA's driver."""

from __future__ import annotations

from accel_doctor.api import sign
from accel_doctor.facts.host import Host
from accel_doctor.facts.tickets import Ticket

NO_MODULE = sign(
    "communicate with the NVIDIA driver",
    "Driver Not Loaded",
    "NVMLError_DriverNotLoaded",
    "Module nvidia not found",
    "could not insert 'nvidia'",
    "NVIDIA kernel module missing",
    "ROCk module is NOT loaded",
    "amdgpu not found in modules",
    "Make sure that the latest NVIDIA driver is installed and running",
    "Unable to load the kernel module 'nvidia.ko'",
)
NO_LIBRARY = sign(
    "Found no NVIDIA driver",
    "libcuda.so.1: cannot open shared object file",
    "libnvidia-ml.so.1: cannot open shared object file",
    "NVML Shared Library Not Found",
    "couldn't find libnvidia-ml.so",
    "nvidia-smi: command not found",
    "nvidia-smi: not found",
    "command not found: nvidia-smi",
    "Command 'nvidia-smi' not found",
    "'nvidia-smi' is not recognized",
    '"nvidia-smi": executable file not found',
    "kernel driver does not appear to be running on this host",
    "nvcuda.dll not found",
)
NOT_PASSED_IN = sign(
    "The NVIDIA Driver was not detected",
    "/dev/kfd … No such file or directory",
    "No supported GPU(s) detected to run this container",
)


def is_contained(ticket: Ticket, host: Host) -> bool:
    """The runtime's own failure to find the driver happens on the host."""
    return bool(host.container) and not ticket.line_with("nvidia-container-cli")
