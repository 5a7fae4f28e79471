"""The machine, whatever its accelerators."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from accel_doctor.knowledge.versions import Version

# Where the loader looks by itself.
SYSTEM_FOLDERS = (
    "/usr/lib64",
    "/usr/lib",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
)


class Host(NamedTuple):
    """The operating system, and the container or scheduler around the job."""

    system: str  # linux, windows or darwin
    machine: str
    kernel: str
    distributions: tuple[str, ...]  # its own id, then those that it is like
    glibc: Version
    container: str | None
    own_pids: bool  # in a pid namespace, where the driver's pids may not be ours
    wsl: bool
    jetson: bool
    user: str | None
    is_root: bool
    secure_boot: bool
    shell: str = ""  # on Windows: cmd or powershell, as far as one can tell
    scheduler: str | None = None  # Slurm, PBS or LSF, if jobs can be submitted from here

    @property
    def windows(self) -> bool:
        return self.system == "windows"

    @property
    def gvisor(self) -> bool:
        return self.kernel == "4.4.0" or "gvisor" in self.kernel

    @property
    def shells(self) -> tuple[str, ...]:
        """Those that a fix is written for, the likeliest first."""
        if not self.windows:
            return ("sh",)
        return ("powershell", "cmd") if self.shell == "powershell" else ("cmd", "powershell")

    @property
    def manages_driver(self) -> bool:
        """Whether the driver is a module to load or install here, and not Windows' or JetPack's."""
        return self.system == "linux" and not self.wsl and not self.jetson

    def as_root(self, *argv: str) -> tuple[str, ...]:
        return argv if self.windows or (self.is_root and not self.container) else ("sudo", *argv)


class Environment(NamedTuple):
    """The allow-listed variables of the examined shell, or of process `pid`."""

    variables: Mapping[str, str]
    pid: int | None

    def get(self, name: str) -> str | None:
        return self.variables.get(name)

    def entries(self, name: str) -> list[str]:
        """The items of a loader variable. LD_PRELOAD may also be separated by blanks."""
        value = self.get(name) or ""
        if name == "LD_PRELOAD":
            value = value.replace(" ", ":")
        return [entry for entry in value.split(":") if entry]

    @property
    def in_slurm_job(self) -> bool:
        return "SLURM_JOB_ID" in self.variables


class PciDevice(NamedTuple):
    """One device on the PCI bus, with its ids in hexadecimal."""

    address: str
    vendor: str
    device: str
    device_class: str
    driver: str | None


class PciBus(NamedTuple):
    """The devices on the PCI bus that may be accelerators or their switches."""

    devices: tuple[PciDevice, ...]


class Node(NamedTuple):
    """A device node. `allowed` goes by its mode alone; `accessible` also by ACLs and cgroups."""

    path: str
    mode: int
    group: str
    allowed: bool
    accessible: bool

    @property
    def is_card(self) -> bool:
        """One card's node, and not a control node that all of them need."""
        return self.path[-1].isdigit()

    def describe(self) -> str:
        return f"{self.path} has mode {self.mode:o} and group {self.group}"


class Identity(NamedTuple):
    """What must not appear in a report, beyond what patterns can find."""

    users: tuple[str, ...] = ()
    homes: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
