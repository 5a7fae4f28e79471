"""Data loaders: their workers, the memory that bounds them, and the images that they read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from accel_doctor.facts.processes import Process

Series = Sequence[Sequence[float]]  # (second, MiB)


class Member(NamedTuple):
    """A trainer or a worker. Its sizes are None when we may not read them."""

    process: Process
    pss_mib: float | None = None
    uss_mib: float | None = None
    shared_mib: float | None = None  # what copy-on-read could still copy
    open_files: int | None = None
    file_limits: Sequence[int] = ()  # soft and hard
    files: Sequence[str] = ()
    shm_patterns: Sequence[str] = ()


class MemoryBound(NamedTuple):
    """The limit with the least memory left. `used_mib` leaves out cache that can be dropped."""

    source: str  # "host", "cgroup v1" or "cgroup v2"
    limit_mib: float
    used_mib: float
    scope: int  # equal for the jobs that share this limit

    @property
    def room_mib(self) -> float:
        return max(self.limit_mib - self.used_mib, 0)


class SharedMemory(NamedTuple):
    total_mib: float
    free_mib: float


class ResourceLimits(NamedTuple):
    """The limits of a job, or of one that would be started from here. Also named `Room`."""

    memory: MemoryBound | None
    shm: SharedMemory | None
    cpus: int | None
    oom_kills: int | None  # how many there have ever been in its cgroup


Room = ResourceLimits  # its name in release 0.1.0


class Job(NamedTuple):
    """A trainer with its loader workers."""

    trainer: Member
    workers: tuple[Member, ...]
    kind: str
    room: ResourceLimits


class Loaders(NamedTuple):
    """`unknown` are the workers of which we cannot tell whether their trainer lives."""

    jobs: tuple[Job, ...]
    orphans: tuple[Member, ...]
    unknown: tuple[int, ...]
    hidden: bool
    suspects: tuple[Process, ...] = ()  # those of `unknown` that have no trainer


class Track(NamedTuple):
    """`allocated` grows with a leak alone. `charged` also grows as shared pages are copied."""

    pid: int
    trainer: int
    allocated: Series
    charged: Series


class Ending(NamedTuple):
    """A trainer or a worker that ended during a watch."""

    pid: int
    trainer: int
    second: float
    status: int | None  # as from wait()
    named: bool  # it has the name that torch gives to a loader worker


class Watch(NamedTuple):
    """`jobs` are as last seen. `oom_kills` maps a trainer to its counter's rise."""

    seconds: float
    jobs: tuple[Job, ...]
    tracks: tuple[Track, ...]
    endings: tuple[Ending, ...]
    oom_kills: dict[int, int]


class Image(NamedTuple):
    path: str
    width: int
    height: int

    @property
    def pixels(self) -> int:
        return self.width * self.height


class Images(NamedTuple):
    """`spread` is (pixels, how many images have about that many), ascending."""

    folder: str
    measured: int
    spread: Sequence[Sequence[int]]
    largest: tuple[Image, ...]
    unreadable: int
    examples: Sequence[Sequence[str]]  # (path, why)
    closed_folders: Sequence[str]
    complete: bool

    def pixels_at(self, share: float) -> int:
        seen = 0
        return next((p for p, n in self.spread if (seen := seen + n) >= share * self.measured), 0)


class DatasetReaders(NamedTuple):
    readers: tuple[Member, ...]
    denied: int
