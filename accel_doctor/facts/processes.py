"""Processes that bear on a diagnosis."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

_PID_LIMIT = 1 << 22


def in_pid_order(first: int, second: int, third: int) -> bool:
    """Whether pids were handed out in this order, as far as numbers that wrap around can tell."""
    return (second - first) % _PID_LIMIT <= (third - first) % _PID_LIMIT


class CudaContext(NamedTuple):
    """The process that started the CUDA which a holder has, from the name of libcuda's socket."""

    socket: int
    pid: int
    local: bool  # the pid is one of our pid namespace
    state: str  # own, alive, dead or unknown
    left: bool = False  # the holder has since moved to a new process group, as a daemon does


class Process(NamedTuple):
    """`command` and `cwd` are absent from a redacted report, so no verdict may rest on them.

    `forked` means that it has not called exec since. `parent_is_origin` is whether its parent is
    the process that forked it, and None when that cannot be told. `idle` is None when not sampled.
    """

    pid: int
    ppid: int
    started: int  # clock ticks since boot: with the pid, it names one process for good
    group: int
    uid: int
    user: str
    name: str
    age_s: float
    ancestors: tuple[int, ...] = ()
    executable: str | None = None
    command: str | None = None
    cwd: str | None = None
    job: str | None = None  # its container or Slurm job
    service: str | None = None
    nodes: tuple[str, ...] | None = None  # None: its files could not be read
    forked: bool = False
    parent_is_origin: bool | None = None
    has_driver_threads: bool = False
    listens: bool | None = None
    idle: bool | None = None
    framework: str | None = None  # tensorflow or jax, which take memory before they need it
    context: CudaContext | None = None
    opening: int | None = None  # equal for the holders that share one open() of the device
    serves: bool | None = None  # it listens, and one of its threads may be waiting for a caller
    has_forked: bool | None = None  # it may have had a child that has ended

    def describe(self) -> str:
        where = f" in {self.cwd}" if self.cwd else ""
        job = f", {self.job}" if self.job else ""
        return f"pid {self.pid} ({self.name}) of {self.user}{where}{job}"


class Viewer(NamedTuple):
    """Who looked, and how they would start accel-doctor again."""

    uid: int
    examined_pid: int | None
    doctor: tuple[str, ...]

    @property
    def as_root(self) -> list[str]:
        return ["sudo", *self.doctor] if self.uid else [*self.doctor]

    def reclaiming(self, suspect: Process) -> list[str]:
        """The command that ends this suspect."""
        arguments = ["reclaim", "--pid", str(suspect.pid), "--yes"]
        if suspect.uid == self.uid:
            return [*self.doctor, *arguments]
        return [*self.as_root, *arguments, "--all-users"]


class NodeScan(NamedTuple):
    """The device nodes that each process holds, and how many processes were closed to us."""

    nodes: Mapping[int, list[str]]
    denied: int


class Holders(NamedTuple):
    """The listed processes, the holders of device nodes, and the children of suspects.

    `unseen` are listed pids that exist but are hidden from us. With `scanned` false only listed
    pids were looked at, since the driver's list left no memory to explain.
    """

    processes: Mapping[int, Process]
    unseen: tuple[int, ...]
    scanned: bool
    denied: int
    hidden: bool
    unsupported: bool = False  # only Linux shows who holds a device

    @property
    def complete(self) -> bool:
        return self.scanned and not self.denied and not self.hidden

    @property
    def dead_contexts(self) -> set[int]:
        """The pids that started CUDA and have ended, while a holder still has their context."""
        contexts = (process.context for process in self.processes.values())
        return {c.pid for c in contexts if c and c.local and c.state == "dead"}


class Suspect(NamedTuple):
    """A process that may be left over. `reclaim` ends it, with its workers, only when named."""

    process: Process
    doubt: str
    workers: tuple[Process, ...] = ()


class Leftovers(NamedTuple):
    """Processes proven to be left over, which `reclaim` may end, and why."""

    processes: tuple[Process, ...]
    why: str
    blind_spot: str = ""
    leaves: Mapping[int, tuple[str, ...]] = {}  # pid -> patterns of its files in /dev/shm
    suspects: tuple[Suspect, ...] = ()
