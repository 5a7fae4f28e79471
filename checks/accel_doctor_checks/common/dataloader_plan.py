"""What a planned loader will need."""

from __future__ import annotations

from typing import NamedTuple

from accel_doctor.api import Outcome, Request, parser

HAND_OVER_BATCHES = 2  # how many more are in /dev/shm while one passes to the trainer
BARE_WORKER_MIB = 12  # the USS of a forked worker that has read nothing yet


class Plan(NamedTuple):
    workers: int
    batch_mib: float
    prefetch: int

    @property
    def shm_mib(self) -> float:
        return (self.workers * self.prefetch + 1) * self.batch_mib if self.workers else 0

    @property
    def peak_shm_mib(self) -> float:
        return self.shm_mib + HAND_OVER_BATCHES * self.batch_mib if self.workers else 0

    @property
    def memory_mib(self) -> float:
        """/dev/shm is memory too, and each worker holds the samples that it is collating."""
        return self.peak_shm_mib + max(self.workers, 1) * (self.batch_mib + BARE_WORKER_MIB)

    def shm_arithmetic(self) -> str:
        return (
            f"/dev/shm needs ({self.workers} workers x {self.prefetch} prefetched + 1) x "
            f"{self.batch_mib:g} MiB = {self.shm_mib:g} MiB, and up to {self.peak_shm_mib:g} MiB "
            "at the hand-over."
        )

    def memory_arithmetic(self) -> str:
        return (
            f"Memory needs {self.peak_shm_mib:g} MiB of /dev/shm + {max(self.workers, 1)} x "
            f"({self.batch_mib:g} + {BARE_WORKER_MIB}) MiB = {self.memory_mib:g} MiB, beside the "
            "model and the dataset."
        )


@parser()
def plan(request: Request) -> Plan | Outcome:
    if request.workers is None or not request.batch_mib:
        return Outcome.not_applicable("only with --workers and --batch-mib")
    return Plan(request.workers, request.batch_mib, request.prefetch)
