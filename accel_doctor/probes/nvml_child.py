"""The children that ask NVIDIA's driver. A quick run starts them before it loads the checks."""

from __future__ import annotations

import os
from importlib.util import find_spec

from accel_doctor.engine.context import Child, own_child
from accel_doctor.engine.target import Target
from accel_doctor.probes.children import script


def pynvml_folder() -> str | None:
    spec = find_spec("pynvml")
    if not spec or not spec.origin:
        return None
    folder = os.path.dirname(spec.origin)
    # The old rival distribution is a package.
    return os.path.dirname(folder) if spec.submodule_search_locations else folder


def nvml_script(command: str) -> str:
    return script("nvml_health", "nvml") if command in ("run", "ps") else script("nvml")


def driver_children(target: Target) -> list[Child]:
    folder = pynvml_folder()
    nvml = [own_child(target, nvml_script("run"), folder)] if folder else []
    return [*nvml, own_child(target, script("libcuda"))]
