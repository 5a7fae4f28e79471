"""CUDA and NVML error codes. As of 2026-12-25.

Sources: `cuda.h` of CUDA 13.0 and `nvml.h` 13.5 for the meanings. The causes are the usual ones
in public bug reports, and are never the only ground for a verdict.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple


class CudaError(IntEnum):
    """The results of cuInit that parsers and checks tell apart, named as in `cuda.h`."""

    STUB_LIBRARY = 34
    DEVICE_UNAVAILABLE = 46
    NO_DEVICE = 100
    INVALID_DEVICE = 101
    SYSTEM_NOT_READY = 802
    SYSTEM_DRIVER_MISMATCH = 803
    COMPAT_NOT_SUPPORTED_ON_DEVICE = 804
    MPS_CONNECTION_FAILED = 805


class NvmlError(IntEnum):
    """The results of NVML that parsers and checks tell apart, named as in `nvml.h`."""

    NO_PERMISSION = 4
    DRIVER_NOT_LOADED = 9
    LIBRARY_NOT_FOUND = 12
    FUNCTION_NOT_FOUND = 13
    GPU_IS_LOST = 15
    RESET_REQUIRED = 16
    OPERATING_SYSTEM = 17
    LIB_RM_VERSION_MISMATCH = 18
    UNKNOWN = 999


# The libcuda that loaded does not belong to this kernel module or to this GPU.
CUDA_WRONG_LIBRARY = (CudaError.SYSTEM_DRIVER_MISMATCH, CudaError.COMPAT_NOT_SUPPORTED_ON_DEVICE)
NVML_GPU_LOST = (NvmlError.GPU_IS_LOST, NvmlError.RESET_REQUIRED)
NVML_ACCESS_DENIED = (NvmlError.NO_PERMISSION, NvmlError.OPERATING_SYSTEM)


class ErrorCode(NamedTuple):
    name: str
    cause: str
    rule: str | None = None


_KERNEL_BUG = " Run with CUDA_LAUNCH_BLOCKING=1 to get the line; the machine is rarely at fault."
CUDA_ERRORS = {
    1: ErrorCode("INVALID_VALUE", "A call got an argument out of range."),
    2: ErrorCode("OUT_OF_MEMORY", "The device has too little free memory for this allocation."),
    3: ErrorCode(
        "NOT_INITIALIZED", "CUDA was used before a fork, or could not start.", "driver.init-failed"
    ),
    34: ErrorCode(
        "STUB_LIBRARY", "A toolkit's stubs folder is on the loader path.", "driver.stub-library"
    ),
    35: ErrorCode(
        "INSUFFICIENT_DRIVER",
        "The driver is older than the runtime, or absent.",
        "torch.driver-too-old",
    ),
    36: ErrorCode(
        "CALL_REQUIRES_NEWER_DRIVER", "This one call needs a newer driver.", "torch.driver-too-old"
    ),
    46: ErrorCode(
        "DEVICE_UNAVAILABLE",
        "The GPU is in exclusive or prohibited compute mode.",
        "device.compute-mode",
    ),
    100: ErrorCode(
        "NO_DEVICE",
        "The mask hides every GPU, or the nodes or the module are absent.",
        "visibility.hides-all",
    ),
    101: ErrorCode(
        "INVALID_DEVICE",
        "The device number is not visible, or the mask repeats one.",
        "visibility.hides-all",
    ),
    102: ErrorCode("DEVICE_NOT_LICENSED", "The virtual GPU has no licence."),
    200: ErrorCode(
        "INVALID_IMAGE",
        "A kernel was compiled by a newer CUDA major than the driver's.",
        "torch.driver-too-old",
    ),
    209: ErrorCode(
        "NO_BINARY_FOR_GPU", "The build has no kernels for this GPU.", "torch.arch-unsupported"
    ),
    214: ErrorCode(
        "ECC_UNCORRECTABLE", "Device memory has an error that cannot be corrected.", "device.ecc"
    ),
    220: ErrorCode(
        "NVLINK_UNCORRECTABLE", "An NVLink had an error that cannot be corrected.", "device.nvlink"
    ),
    222: ErrorCode(
        "UNSUPPORTED_PTX_VERSION",
        "The driver is too old to compile this PTX.",
        "torch.driver-too-old",
    ),
    304: ErrorCode(
        "OPERATING_SYSTEM", "A sandbox or a permission blocked a system call.", "device.permission"
    ),
    700: ErrorCode("ILLEGAL_ADDRESS", "A kernel touched memory that is not its own." + _KERNEL_BUG),
    702: ErrorCode(
        "LAUNCH_TIMEOUT", "A kernel outran the watchdog of a GPU that drives a display."
    ),
    710: ErrorCode(
        "ASSERT", "A kernel's assertion failed, often on an index out of range." + _KERNEL_BUG
    ),
    719: ErrorCode("LAUNCH_FAILED", "A kernel raised an exception." + _KERNEL_BUG, "device.xid"),
    801: ErrorCode("NOT_SUPPORTED", "This device or driver lacks the operation."),
    802: ErrorCode(
        "SYSTEM_NOT_READY",
        "An NVSwitch host's fabric manager is not running.",
        "driver.fabric-manager",
    ),
    803: ErrorCode(
        "SYSTEM_DRIVER_MISMATCH",
        "libcuda does not fit the kernel driver: a compat libcuda loads first, or the driver was "
        "upgraded without a reboot.",
        "driver.version-mismatch",
    ),
    804: ErrorCode(
        "COMPAT_NOT_SUPPORTED_ON_DEVICE",
        "A compat libcuda loads on a GPU that does not support it.",
        "driver.compat-library",
    ),
    805: ErrorCode(
        "MPS_CONNECTION_FAILED",
        "The MPS control daemon or server is unreachable.",
        "driver.init-failed",
    ),
    999: ErrorCode(
        "UNKNOWN",
        "The nvidia_uvm module is missing, or stale after a suspend.",
        "driver.init-failed",
    ),
}

NVML_ERRORS = {
    3: "not supported",
    4: "insufficient permissions",
    9: "driver not loaded",
    10: "timeout",
    12: "library not found",
    13: "function not found",
    15: "GPU is lost",
    16: "GPU requires reset",
    17: "access blocked by the operating system",
    18: "driver/library version mismatch",
    999: "unknown error",
}


def cuda_error(code: int) -> str:
    return f"error {code}" + (f" ({CUDA_ERRORS[code].name})" if code in CUDA_ERRORS else "")


def nvml_error(code: int) -> str:
    return f"error {code}" + (f" ({NVML_ERRORS[code]})" if code in NVML_ERRORS else "")
