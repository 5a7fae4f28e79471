"""The device memory in use as a job starts, and who holds it."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Collection

from accel_doctor.engine.collection import Collection as Probes
from accel_doctor.engine.context import Context, Progress, Request
from accel_doctor.engine.model import Json
from accel_doctor.engine.parts import Need
from accel_doctor.engine.registry import Registry
from accel_doctor.engine.resolver import Resolver
from accel_doctor.engine.runner import Runner
from accel_doctor.engine.target import Target
from accel_doctor.facts.devices import Device
from accel_doctor.facts.nvidia import Nvml
from accel_doctor.facts.vendors import Stack
from accel_doctor.probes import procfs
from accel_doctor.probes.process_records import record, windows_record
from accel_doctor.vendors import NODE_PREFIXES

# No framework is imported and has taken device memory sooner than this.
_BEFORE_ANY_JOB_S = 1.5
_MOST_HOLDERS = 8


def cards_in_use(
    runner: Runner, has_nvidia: bool, job_pids: Callable[[], Collection[int]]
) -> list[Json]:
    began = time.monotonic()
    cards = _ask_drivers(runner, has_nvidia)
    ours = job_pids()
    if sys.platform == "linux":
        job_may_hold = any(_holds_a_card(pid) for pid in ours)
    else:
        job_may_hold = time.monotonic() - began > _BEFORE_ANY_JOB_S
    return [
        _use(vendor, device, ours, job_may_hold)
        for vendor, device in cards
        if device.used_mib is not None and device.total_mib
    ]


def _ask_drivers(runner: Runner, has_nvidia: bool) -> list[tuple[str, Device]]:
    """libcuda is left alone, since starting it could get in the job's way."""
    registry = Registry()
    for name in "host", "nvidia" if has_nvidia else "vendors":
        registry.add_module(f"accel_doctor.probes.{name}")
        registry.add_module(f"accel_doctor.parsers.{name}")
    probes = registry.probes_for([Need(Nvml if has_nvidia else Stack, False, True)])
    target = Target(sys.executable, "own", {**os.environ})
    context = Context(Request("watch"), target, runner, Progress())
    resolver = Resolver(registry, Probes(registry, probes, context).run().get)
    return [
        *(("nvidia", gpu) for nvml in resolver.gather(Nvml) for gpu in nvml.gpus),
        *((stack.vendor.name, card) for stack in resolver.gather(Stack) for card in stack.devices),
    ]


def _use(vendor: str, device: Device, ours: Collection[int], job_may_hold: bool) -> Json:
    others = [listed for listed in device.processes if listed.pid not in ours]
    others.sort(key=lambda listed: -(listed.memory_mib or 0))
    records = {p.pid: entry for p in others[:_MOST_HOLDERS] if (entry := _record(p.pid))}
    used_mib = device.used_mib
    if job_may_hold:
        # The driver may list the job under the host's pids, so only proven strangers count.
        others = [listed for listed in others if listed.pid in records and sys.platform == "linux"]
        used_mib = sum(listed.memory_mib or 0 for listed in others)
    return {
        "vendor": vendor,
        "number": device.number,
        "used_mib": used_mib,
        "total_mib": device.total_mib,
        "holders": [[listed.pid, listed.memory_mib or 0] for listed in others[:_MOST_HOLDERS]],
        "processes": [records[listed.pid] for listed in others if listed.pid in records],
    }


def _record(pid: int) -> Json | None:
    if sys.platform == "win32":
        return windows_record(pid)
    process = procfs.stat(pid)
    # In a container, a pid of the host can match a process that has nothing to do with the card.
    return record(process) if process and _holds_a_card(pid) else None


def _holds_a_card(pid: int) -> bool:
    try:
        held = procfs.descriptors(pid).values()
    except PermissionError:
        return True
    except OSError:
        return False
    return any(path.startswith((*NODE_PREFIXES, "/dev/dxg")) for path in held)
