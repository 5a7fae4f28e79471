"""NVIDIA's driver, as its kernel module, NVML and libcuda each show it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from accel_doctor.facts.devices import Device
from accel_doctor.facts.host import Node, PciDevice
from accel_doctor.knowledge.versions import Version

WSL_LIBRARIES = "/usr/lib/wsl/lib"
NIXOS_LIBRARIES = "/run/opengl-driver/lib"
# Where GKE, Colab and NixOS keep the driver's libraries. The loader does not look there by itself.
DRIVER_FOLDERS = ("/usr/local/nvidia/lib64", "/usr/lib64-nvidia", NIXOS_LIBRARIES)


class NvidiaKernel(NamedTuple):
    """What the kernel shows of NVIDIA's module, cards and device nodes."""

    version: str | None  # None: the module is not loaded
    uvm_loaded: bool
    module_on_disk: bool
    nodes: tuple[Node, ...]
    cards: tuple[PciDevice, ...]  # without those handed to a virtual machine
    nvswitches: int
    lent_by_windows: bool = False  # WSL has the Windows driver's libcuda
    open_modules: bool = False
    bus_read: bool = True


class Nvml(NamedTuple):
    """`stalls` describes each call that hung or crashed. `init` is None if it never returned."""

    init: int | None
    library: str | None
    driver_version: str | None
    cuda_version: Version
    gpus: tuple[Device, ...]
    gpu_errors: Mapping[int, int]
    stalls: tuple[str, ...]


class Libcuda(NamedTuple):
    """`devices` are in CUDA's order, and None when the driver did not list them."""

    load_error: str | None
    library: str | None
    cuda_version: Version
    init: int | None
    devices: tuple[Device, ...] | None
    stall: str | None
    off_path: str = ""  # the folder in which it was found, after the loader had not


class NvidiaStack(NamedTuple):
    """All three views. There is none on a machine with no sign of an NVIDIA GPU."""

    kernel: NvidiaKernel
    nvml: Nvml | None
    libcuda: Libcuda | None

    @property
    def nvml_init(self) -> int | None:
        return self.nvml.init if self.nvml else None

    @property
    def cuda_init(self) -> int | None:
        return self.libcuda.init if self.libcuda else None

    @property
    def gpus(self) -> tuple[Device, ...]:
        if self.nvml and self.nvml.gpus:
            return self.nvml.gpus
        return (self.libcuda.devices if self.libcuda else None) or ()

    @property
    def driver_version(self) -> str | None:
        return (self.nvml.driver_version if self.nvml else None) or self.kernel.version


class MaskItem(NamedTuple):
    """One item of a mask: the GPU that it selects, or why it selects none."""

    text: str
    gpu: Device | None
    note: str = ""


class Visibility(NamedTuple):
    """`visible[N]` is cuda:N; an entry is None when only the count is known."""

    mask: str | None
    items: tuple[MaskItem, ...]
    candidates: tuple[Device, ...]
    visible: tuple[Device | None, ...]
    observed: bool


class CudaPlatform(NamedTuple):
    """What a CUDA build has to fit: the driver, and the GPUs that a job would use, in order."""

    driver_version: str | None
    cuda_version: Version
    gpus: tuple[Device, ...]
    works: bool


class XidEvent(NamedTuple):
    """One fault that NVIDIA's driver logged."""

    code: int
    address: str
    age_s: float | None
    line: str


class KernelLog(NamedTuple):
    """The lines of NVIDIA's driver in the kernel log."""

    xids: tuple[XidEvent, ...]
    other_lines: tuple[str, ...]


class PastedKernelLog(NamedTuple):
    """The driver's lines in pasted text. A report beside that text has its own `KernelLog`."""

    log: KernelLog


class Toolkit(NamedTuple):
    """One installed CUDA toolkit."""

    root: str
    version: Version
    found_through: str
    has_nvcc: bool
    on_path: bool = True


class Toolkits(NamedTuple):
    """In the order in which torch looks for one when it builds an extension."""

    found: tuple[Toolkit, ...]


class DriverOffers(NamedTuple):
    """The driver libraries that LD_LIBRARY_PATH offers: real path -> the item that offers it."""

    entry_of: Mapping[str, str]
