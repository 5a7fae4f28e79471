"""Accelerators as every vendor reports them."""

from __future__ import annotations

from typing import Literal, NamedTuple

from accel_doctor.facts.health import Readings
from accel_doctor.knowledge.versions import Version

Health = Literal["ok", "lost", "unresponsive", "denied"]


class DeviceProcess(NamedTuple):
    """A row of the driver's process list."""

    pid: int
    memory_mib: int | None
    graphics: bool = False


class Device(NamedTuple):
    """`number` is the vendor tool's index, and `logical` the N that a framework gives it.

    `health` only says whether the driver reaches it. Rules judge its `readings`.
    """

    number: int
    name: str | None = None
    health: Health = "ok"
    logical: int | None = None
    uuid: str | None = None
    bus_id: str | None = None
    node: str | None = None
    capability: Version = ()
    used_mib: int | None = None
    total_mib: int | None = None
    reserved_mib: int | None = None
    processes: tuple[DeviceProcess, ...] = ()
    processes_complete: bool = False
    exclusive: bool | None = None
    prohibited: bool = False  # its compute mode allows no context
    partitions: tuple[str, ...] | None = None  # MIG instances; None when not partitioned
    kind: str = "GPU"
    readings: Readings = Readings()

    @property
    def label(self) -> str:
        return f"{self.kind} {self.number}" + (f" ({self.name})" if self.name else "")

    @property
    def is_sound(self) -> bool:
        return self.health == "ok" and not self.readings.is_unsafe

    @property
    def is_computing(self) -> bool:
        return any(not process.graphics for process in self.processes)

    @property
    def free_mib(self) -> int | None:
        if self.total_mib is None or self.used_mib is None:
            return None
        return self.total_mib - self.used_mib - (self.reserved_mib or 0)


class Inventory(NamedTuple):
    """One vendor's devices. There is none for a vendor whose hardware is absent.

    `usable` counts what a job here can compute on, and is None when that is unknown.
    """

    vendor: str
    driver_version: str | None
    devices: tuple[Device, ...]
    usable: int | None
    device_prefix: str  # "cuda" in cuda:0
    node_prefix: str  # what all its device nodes start with
    mask_variable: str
    runtime: str = ""
    torch_type: str = "cuda"  # what torch calls its devices
    idle_mib: int = 0  # what its driver uses on an idle card
    lists_own_pids: bool = False  # in a pid namespace too, the driver's pids are the caller's


class UnnumberedDevices(NamedTuple):
    """NVIDIA GPUs in a paste that was cut, so that their indices are unknown."""

    devices: tuple[Device, ...]
