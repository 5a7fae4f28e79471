"""The wordings with which a log shows that a job cannot reach the driver.

`driver.not-loaded` and `container.no-device` both weigh them: the same message means an absent
driver on a host, and a missing option in a container.
"""

from __future__ import annotations

from accel_doctor.api import pattern, sign
from accel_doctor.facts.host import Host
from accel_doctor.facts.tickets import Ticket

NO_NVIDIA_MODULE = sign(
    "communicate with the NVIDIA driver",
    "Driver Not Loaded",
    "NVMLError_DriverNotLoaded",
    "Module nvidia not found",
    "could not insert 'nvidia'",
    "NVIDIA kernel module missing",
    "Make sure that the latest NVIDIA driver is installed and running",
    "Unable to load the kernel module 'nvidia.ko'",
)
DOCKER_RUN = pattern(r"docker run\b", "docker run")
NO_DRIVER_FOUND = sign("Found no NVIDIA driver")
# Jobs that run on the CPU print these too, and carry on.
NO_LIBRARY = sign(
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
# An error which says that a part of the driver is absent. TensorFlow's "dlerror" only warns.
RAISED_ERROR = pattern(
    r"^(?!.*dlerror)(?=.*Error)(?=.*(?i:cannot open|not found|found no|no such file|not loaded)).*"
    r"(?:libcuda\.so|libnvidia-ml\.so|NVML|nvidia-smi|nvcuda\.dll|NVIDIA [Dd]river|/dev/kfd)",
    *("libcuda.so", "nvml", "nvidia", "nvcuda.dll", "/dev/kfd"),
)
NO_NVIDIA_GPU_PASSED_IN = sign(
    "The NVIDIA Driver was not detected",
    "No supported GPU(s) detected to run this container",
)
NO_AMD_GPU_PASSED_IN = sign("/dev/kfd … No such file or directory")
CONTAINER_RUNTIME = sign("nvidia-container-cli")


def missing_library(ticket: Ticket) -> str:
    """The line which says that the driver's libraries or tools are absent."""
    return ticket.shows(NO_DRIVER_FOUND) or ticket.shows(NO_LIBRARY)


def failed_in_a_container(ticket: Ticket, host: Host) -> bool:
    """When the container runtime itself cannot find the driver, the failure is on the host."""
    return bool(host.container) and not ticket.shows(CONTAINER_RUNTIME)
