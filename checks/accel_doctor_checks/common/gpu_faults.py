"""Which faults of a node's GPUs concern this job."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from accel_doctor.api import Finding, Fix, Rule, SetEnv, parser
from accel_doctor.facts.devices import Device
from accel_doctor.facts.host import Environment
from accel_doctor.facts.nvidia import NvidiaStack, Visibility, XidEvent
from accel_doctor.knowledge.xid import FOLLOW_UPS, needs_reset
from accel_doctor_checks.common.masks import MASK

_RECENT_S = 24 * 3600
_MOST_EVENTS = 8


class Allocation(NamedTuple):
    """Under a scheduler, the node's other GPUs and their faults are other people's."""

    shared: bool  # a scheduler or a cgroup hands out this machine's GPUs
    others: tuple[Device, ...]  # listed, but not this job's


@parser()
def allocation(
    stack: NvidiaStack, environment: Environment, visibility: Visibility | None
) -> Allocation:
    by_cgroup = any(n.is_card and n.allowed and not n.accessible for n in stack.kernel.nodes)
    others = [gpu for gpu in stack.gpus if gpu.health == "denied"]
    if environment.in_slurm_job and visibility and visibility.mask and stack.cuda_init == 0:
        named = [item.gpu for item in visibility.items]
        if all(named):
            others = [gpu for gpu in stack.gpus if gpu not in named]
    return Allocation(environment.in_slurm_job or by_cgroup, tuple(others))


def on_another_jobs_gpu(rule: Rule, gpus: list[Device]) -> Finding:
    labels = ", ".join(gpu.label for gpu in gpus)
    return rule.info(
        f"{labels} does not answer, but is not this job's, and CUDA starts without it.",
        [],
        Fix("tell the cluster's admins"),
    )


def use_the_others(stack: NvidiaStack, environment: Environment) -> list[Fix]:
    working = [gpu.uuid for gpu in stack.gpus if gpu.is_sound and gpu.uuid]
    # A mask that is already set may be an allocation, which we must not widen.
    if not working or environment.get(MASK) is not None:
        return []
    step = SetEnv(MASK, ",".join(working))
    return [Fix("until then, try the GPUs that still answer", [step])]


def is_serious(event: XidEvent) -> bool:
    """An event of unknown age, as in a pasted log, counts as recent."""
    return needs_reset(event.code, event.line) and (event.age_s or 0) < _RECENT_S


def ranked(events: Sequence[XidEvent]) -> list[XidEvent]:
    """One event for each GPU and code: serious ones first, then causes, then the most recent."""
    latest: dict[tuple[str, int], XidEvent] = {}
    for event in reversed(events):
        known = latest.setdefault((event.address, event.code), event)
        # One code can stand for a fatal and for a harmless error, but a later Xid 154 withdraws
        # an earlier one.
        if is_serious(event) and not is_serious(known) and event.code not in FOLLOW_UPS:
            latest[event.address, event.code] = event
    by_weight = sorted(latest.values(), key=lambda e: (not is_serious(e), e.code in FOLLOW_UPS))
    return by_weight[:_MOST_EVENTS]
