"""Loads the checks, and collects from this machine what they need."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import redirect_stdout

from accel_doctor.cli.display import Display
from accel_doctor.engine.collection import Collection
from accel_doctor.engine.context import Context, Progress, Request
from accel_doctor.engine.model import Json, Rule, UsageError
from accel_doctor.engine.parts import Need, Probe
from accel_doctor.engine.plugins import find_plugins, load_plugins
from accel_doctor.engine.registry import Registry
from accel_doctor.engine.runner import Runner
from accel_doctor.engine.target import Target, looks_like_python

_HARDWARE_RULES = ("driver", "container", "device", "distributed.infiniband", "plugin")
# The folders that hold those rules, the facts that they ask for, and the views.
_HARDWARE_GROUPS = ("common", "driver", "container", "device", "distributed", "plugin", "views")
# The modules whose probes `run --hardware` uses. The others look at Python or at a job.
_HARDWARE_PROBES = ("host", "nvidia", "vendors", "fabric", "holders", "process_records")


def is_about_hardware(rule: Rule) -> bool:
    return rule.is_among(_HARDWARE_RULES)


def load_registry(command: str | None = None, hardware: bool = False) -> Registry:
    """Every part, or only the modules that one command uses."""
    plugins = find_plugins()
    command = None if plugins else command  # a plugin may ask for any fact
    registry = Registry(command, _HARDWARE_GROUPS if command and hardware else ())
    if command in (None, "triage"):
        registry.add_folder("accel_doctor.parsers.tickets")
    if command != "triage":
        registry.add_folder("accel_doctor.probes")
    registry.add_folder("accel_doctor.parsers")
    registry.add_module("accel_doctor_checks")
    load_plugins(registry, plugins)
    return registry


def _looks_at_hardware(probe: Probe) -> bool:
    package, _, module = probe.function.__module__.rpartition(".")
    return module in _HARDWARE_PROBES or not package.startswith("accel_doctor.probes")


def collect(
    registry: Registry,
    needs: Iterable[Need],
    request: Request,
    target: Target,
    runner: Runner,
) -> dict[str, Json]:
    probes = registry.probes_for(needs, request.depth == "deep")
    if request.hardware:
        probes = list(filter(_looks_at_hardware, probes))
    context, display = Context(request, target, runner, Progress()), Display()

    def show(pending: list[str]) -> None:
        lines = [line for name in pending for line in context.progress.lines.get(name, ())]
        display.show(lines or [f"waiting for {', '.join(pending[:3])}".replace("_", " ")])

    try:
        with redirect_stdout(sys.stderr):  # a plugin's print must not spoil the JSON
            captures = Collection(registry, probes, context).run(show)
    finally:
        display.clear()
    started = captures.get("python", {})
    silent = "values" in started and not started["values"]
    if silent and target.chosen_by == "--python" and not looks_like_python(target.python):
        raise UsageError(f"--python {target.python!r} is not a Python interpreter.")
    return captures
