"""The scenario file: its fields, their defaults, and the text form the C libraries read."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from pathlib import Path

from vendors import VENDORS

READINGS = (
    *("ecc", "ecc_corrected", "ecc_uncorrected", "ecc_uncorrected_before", "sram_limit_exceeded"),
    *("remapped_rows", "remap_pending", "remap_failed", "repair_pending", "unrepairable"),
    *("retired_pages", "retirement_pending", "recovery_action", "utilization", "temperature"),
    *("clock_events", "clock_events_once", "clock_mhz", "power_limit_w"),
    *("pcie_width", "pcie_max_width", "pcie_generation", "pcie_max_generation"),
    *("nvlinks", "nvlinks_down", "nvlinks_asleep", "fabric_state", "fabric_status", "fabric_mask"),
)


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


@dataclass
class Gpu:
    name: str
    uuid: str
    bus_id: str
    minor: int
    total_mib: int
    reserved_mib: int = 0
    used_mib: int = 0
    compute_capability: str = "8.0"
    pci_device: str = "20b2"
    health: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.bus_id = self.bus_id.lower()
        require(re.fullmatch(r"[0-9a-f]{4}(:[0-9a-f]{2}){2}\.\d", self.bus_id), "bad bus_id")
        require(re.fullmatch(r"\d+\.\d+", self.compute_capability), "bad compute_capability")
        require(re.fullmatch(r"[0-9a-fA-F]{4}", self.pci_device), "bad pci_device")
        require(re.fullmatch(r"\S{4,80} .{1,80}", f"{self.uuid} {self.name}"), "bad uuid or name")
        require(0 <= self.reserved_mib <= self.total_mib and self.used_mib >= 0, "bad memory size")
        require(self.health.keys() <= set(READINGS), f"health takes {', '.join(READINGS)}")


@dataclass
class Process:
    name: str
    gpu: int = 0
    mib: int = 0
    argv: list[str] = field(default_factory=lambda: ["python", "train.py"])
    uid: int = 0
    cwd: str = "work"
    orphan: bool = False
    killed: bool = False
    context: bool = True
    listed: bool = True
    workers: int = 0
    ignore_sigterm: bool = False
    foreign_pid: int | None = None

    def __post_init__(self) -> None:
        require(self.argv and isinstance(self.argv, list), "argv is a list that is not empty")
        require(self.mib >= 0 and 0 <= self.workers <= 32, "bad mib, or more than 32 workers")
        require(self.workers or not self.killed, "a killed process leaves only its workers")
        self.orphan = self.orphan or self.killed


@dataclass
class Fault:
    call: str
    action: int | str
    gpu: int = -1

    def __post_init__(self) -> None:
        pattern = r"\S{1,90} (\d+|hang|segv|sleep:\d+)"
        require(re.fullmatch(pattern, f"{self.call} {self.action}"), f"bad fault: {self}")


@dataclass
class Scenario:
    description: str = ""
    vendor: str = "nvidia"
    driver: str = "580.95.05"
    kernel_driver: str | None = ""  # "": same as driver; None: module not loaded
    cuda: str = "13.0"
    libraries: bool = True
    runtime_shim: bool = True
    pid_namespace: bool = True
    shm_mib: int | None = None
    platform: str = "linux"
    integrated: str = ""
    node_mode: str = "666"
    node_group: str = "root"
    nodes: bool = True
    kernel_log: list[str] = field(default_factory=list)
    gpus: list[Gpu] = field(default_factory=list)
    processes: list[Process] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> Scenario:
        raw = json.loads(path.read_text())
        require(isinstance(raw, dict), "a scenario is a JSON object")
        for key, kind in ("gpus", Gpu), ("processes", Process), ("faults", Fault):
            raw[key] = [kind(**item) for item in raw.get(key, [])]
        return cls(**raw)

    def __post_init__(self) -> None:
        count, names = len(self.gpus), [p.name for p in self.processes]
        require(self.vendor in VENDORS, f"vendor is one of {', '.join(VENDORS)}")
        require(self.platform in ("linux", "wsl", "jetson"), "platform is linux, wsl or jetson")
        require(re.fullmatch(r"([0-9a-f]{4}:[0-9a-f]{4})?", self.integrated), "bad integrated")
        require(re.fullmatch(r"\d+\.\d+(\.\d+)*", self.cuda), 'cuda is a version such as "12.4"')
        require(all(0 <= p.gpu < count for p in self.processes), "a process names no known gpu")
        require(all(-1 <= f.gpu < count for f in self.faults), "a fault names no known gpu")
        require(len(set(names)) == len(names), "process names must differ")
        if self.kernel_driver == "":
            self.kernel_driver = self.driver if self.platform == "linux" else None

    def as_text(self, pids: dict[str, list[int]]) -> str:
        major, minor = map(int, self.cuda.split(".")[:2])
        lines = [f"driver {self.driver}", f"cuda {major * 1000 + minor * 10}"]
        for g in self.gpus:
            identity = f"{g.uuid} {g.bus_id} {g.minor} {g.compute_capability} {g.pci_device}"
            lines.append(f"gpu {identity} {g.total_mib} {g.reserved_mib} {g.used_mib} {g.name}")
        for index, g in enumerate(self.gpus):
            lines += [f"health {index} {name} {value}" for name, value in g.health.items()]
        for p in self.processes:
            kind = "foreign" if p.foreign_pid else "listed" if p.listed else "unlisted"
            pid, _parent, *workers = [p.foreign_pid, 0] if p.foreign_pid else pids[p.name]
            lines.append(" ".join(map(str, ["proc", p.gpu, pid, p.mib, kind, *workers])))
        lines += [f"fault {f.call} {f.gpu} {f.action}" for f in self.faults]
        return "\n".join(lines) + "\n"
