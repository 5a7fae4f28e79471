"""Finds and loads plugins. A broken one costs only its own checks."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout

from accel_doctor.engine.model import describe_exception
from accel_doctor.engine.registry import Registry

GROUP = "accel_doctor.checks"


def find_plugins() -> dict[str, str]:
    return dict(_entry_points())


def load_plugins(registry: Registry, plugins: dict[str, str]) -> None:
    for name, module in plugins.items():
        try:
            with redirect_stdout(sys.stderr):
                registry.add_module(module)
        except (Exception, SystemExit) as error:
            registry.load_failures[name] = describe_exception(error)


def _entry_points() -> Iterator[tuple[str, str]]:
    # Not importlib.metadata: one corrupt distribution breaks it, and it is ten times slower.
    for folder in sys.path:
        try:
            names = sorted(os.listdir(folder))
        except OSError:
            continue
        for name in names:
            if name.endswith((".dist-info", ".egg-info")):
                yield from _declared(f"{folder}/{name}/entry_points.txt")


def _declared(path: str) -> Iterator[tuple[str, str]]:
    try:
        with open(path, "rb", buffering=0) as file:
            text = file.read().decode(errors="replace")
    except OSError:
        return
    for line in text.partition(f"[{GROUP}]")[2].splitlines():
        if line.lstrip().startswith("["):
            return
        name, equals, target = line.partition("=")
        if equals and not name.lstrip().startswith(("#", ";")):
            yield name.strip(), target.partition(":")[0].strip()
