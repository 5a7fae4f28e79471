"""The examined torch's version alone, for a command that otherwise leaves Python out."""

from __future__ import annotations

import os

from accel_doctor.engine.context import examined_child
from accel_doctor.engine.runner import Runner
from accel_doctor.engine.target import Target
from accel_doctor.parsers.python import assigned
from accel_doctor.probes.children import script
from accel_doctor.probes.files import read_text


def torch_version(target: Target, runner: Runner) -> str:
    """Empty when there is no torch, or it does not say."""
    values = runner.run(*examined_child(target, script("interpreter"), "torch"))["values"]
    origin = values.get("python", {}).get("modules", {}).get("torch", "")
    text = read_text(f"{os.path.dirname(origin)}/version.py") if origin else ""
    return assigned(text.splitlines(), "__version__") or ""
