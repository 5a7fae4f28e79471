"""The fixes that run `accel-doctor checkpoint`."""

from __future__ import annotations

import os

from accel_doctor.api import Fix
from accel_doctor.facts.checkpoints import CheckpointFile
from accel_doctor.facts.processes import Viewer

INSPECT = Fix(
    "see what the file holds, with its name for FILE", [["accel-doctor", "checkpoint", "FILE"]]
)


def write_a_copy(
    purpose: str, file: CheckpointFile | None = None, viewer: Viewer | None = None
) -> list[Fix]:
    """A log does not name the file, so its command has placeholders."""
    if not file or not viewer:
        step = ["accel-doctor", "checkpoint", "FILE", "--write", "OUT"]
        return [Fix(f"write a copy {purpose}, with your names for FILE and OUT", [step])]
    if file.format not in ("torch-zip", "torch-legacy", "safetensors") or file.copy:
        return []
    stem, extension = os.path.splitext(file.path)
    step = [*viewer.doctor, "checkpoint", file.path, "--write", f"{stem}.portable{extension}"]
    if any(found.collisions for found in file.prefixed):
        step.append("--keep-keys")
    return [Fix(f"write a copy {purpose}", [step])]
