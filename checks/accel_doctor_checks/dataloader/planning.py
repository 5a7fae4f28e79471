"""Whether a loader that has not started yet will fit."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from accel_doctor.api import Fix, Outcome, Request, Section, Verdicts, check, parser, view
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.loaders import Room
from accel_doctor.facts.python import Interpreter
from accel_doctor_checks.common.wording import size
from accel_doctor_checks.dataloader.fixes import more_memory, more_shm
from accel_doctor_checks.dataloader.jobs import describe
from accel_doctor_checks.dataloader.rules import MEMORY_PRESSURE, SHM_TOO_SMALL

_DOCKER_DEFAULT_MIB, _USUAL_SHM_MIB = 64, 8192
_HAND_OVER = 2
_BARE_WORKER_MIB = 12  # the USS of a forked worker that has read nothing yet


class Plan(NamedTuple):
    workers: int
    batch_mib: float
    prefetch: int

    @property
    def shm_mib(self) -> float:
        return (self.workers * self.prefetch + 1) * self.batch_mib if self.workers else 0

    @property
    def peak_shm_mib(self) -> float:
        return self.shm_mib + _HAND_OVER * self.batch_mib if self.workers else 0

    @property
    def memory_mib(self) -> float:
        """/dev/shm is memory too, and each worker holds the samples that it is collating."""
        return self.peak_shm_mib + max(self.workers, 1) * (self.batch_mib + _BARE_WORKER_MIB)

    def shm_sum(self) -> str:
        return (
            f"/dev/shm needs ({self.workers} workers x {self.prefetch} prefetched + 1) x "
            f"{self.batch_mib:g} MiB = {self.shm_mib:g} MiB, and up to {self.peak_shm_mib:g} MiB "
            "at the hand-over."
        )

    def memory_sum(self) -> str:
        return (
            f"Memory needs {self.peak_shm_mib:g} MiB of /dev/shm + {max(self.workers, 1)} x "
            f"({self.batch_mib:g} + {_BARE_WORKER_MIB}) MiB = {self.memory_mib:g} MiB, beside the "
            "model and the dataset."
        )


@parser()
def plan(request: Request) -> Plan | Outcome:
    if request.workers is None or not request.batch_mib:
        return Outcome.not_applicable("only with --workers and --batch-mib")
    return Plan(request.workers, request.batch_mib, request.prefetch)


def _fewer(plan: Plan, room_mib: float, fixed_mib: float, each_mib: float) -> Fix:
    count = max(math.floor((room_mib - fixed_mib) / each_mib), 0)
    return Fix(f"use num_workers={count}" if count < plan.workers else "use smaller batches")


@check(SHM_TOO_SMALL, commands=("dataloader",))
def planned_shm(plan: Plan, room: Room, host: Host) -> Verdicts:
    shm = room.shm
    if not shm:
        yield Outcome.undetermined("the size of /dev/shm cannot be read")
    elif shm.free_mib < plan.peak_shm_mib:
        certain = shm.free_mib < plan.shm_mib
        yield SHM_TOO_SMALL.found(
            "error" if certain else "warning",
            f"This loader {'needs' if certain else 'may need'} {size(plan.peak_shm_mib)} of "
            f"/dev/shm, and {size(shm.free_mib)} are free.",
            [plan.shm_sum(), "That is for one loader of one rank."],
            *more_shm(host, shm.total_mib - shm.free_mib + plan.peak_shm_mib),
            _fewer(
                plan,
                shm.free_mib,
                (1 + _HAND_OVER) * plan.batch_mib,
                plan.prefetch * plan.batch_mib,
            ),
        )


@check(MEMORY_PRESSURE, commands=("dataloader",))
def planned_memory(plan: Plan, room: Room, host: Host, environment: Environment) -> Verdicts:
    bound = room.memory
    if not bound:
        yield Outcome.undetermined("the memory limit cannot be read")
    elif bound.room_mib < plan.memory_mib:
        each = (plan.prefetch + 1) * plan.batch_mib + _BARE_WORKER_MIB
        yield MEMORY_PRESSURE.found(
            "error" if bound.room_mib < max(plan.shm_mib, plan.batch_mib) else "warning",
            f"This loader needs {size(plan.memory_mib)} of memory, and {size(bound.room_mib)} are "
            "free.",
            [plan.memory_sum(), f"In use: {describe(bound)}."],
            _fewer(plan, bound.room_mib, (1 + _HAND_OVER) * plan.batch_mib, each),
            more_memory(host, environment, bound.source),
        )


def _default_shm(room: Room, host: Host, trains: bool) -> Verdicts:
    if not room.shm:
        yield Outcome.undetermined("the size of /dev/shm cannot be read")
    elif room.shm.total_mib <= _DOCKER_DEFAULT_MIB:
        yield SHM_TOO_SMALL.found(
            "warning" if trains else "info",
            f"/dev/shm has only {size(room.shm.total_mib)}, too little for most DataLoader "
            "workers.",
            ["Two workers with batches of 32 images of 224 x 224 already need 92 MiB."],
            *more_shm(host, _USUAL_SHM_MIB),
            Fix("load with num_workers=0"),
        )


@check(SHM_TOO_SMALL)
def small_shm(room: Room, host: Host, interpreter: Interpreter | None) -> Verdicts:
    modules = interpreter.modules if interpreter else ()
    yield from _default_shm(room, host, "torch" in modules or "paddle" in modules)


@check(SHM_TOO_SMALL, commands=("dataloader",))
def small_shm_with_no_plan(room: Room, host: Host, plan: Plan | None) -> Verdicts:
    if not plan:
        yield from _default_shm(room, host, trains=True)


@view(commands=("dataloader",))
def arithmetic(plan: Plan) -> Iterator[Section]:
    shm = plan.shm_sum() if plan.workers else "With no workers, /dev/shm is not used."
    yield Section([shm, plan.memory_sum()])
