"""The fixes for a checkpoint."""

from __future__ import annotations

import os
from collections.abc import Sequence

from accel_doctor.api import Fix
from accel_doctor.facts.checkpoints import CheckpointFile
from accel_doctor.facts.processes import Viewer

_FETCH_AGAIN = Fix("download or copy it again, and compare its size with the original's")
_EARLIER = Fix(
    "if your job wrote it, use an earlier one: the job ended or the disk filled mid-save"
)
RESAVE_LEGACY = Fix(
    "if you trust its source, save it again as a zip: "
    'torch.save(torch.load(path, map_location="cpu", weights_only=False), new_path)'
)
_REMEDIES = {
    "lfs-pointer": [Fix("fetch the real file, inside that repository", [["git", "lfs", "pull"]])],
    "web-page": [
        Fix("download it again from its direct link, logged in if the site asks for that")
    ],
    "restarted": [Fix("delete it and download it again, without resuming")],
    "archive": [Fix("unpack it, and use the checkpoint inside")],
    "missing-shard": [Fix("download every shard again, into the same folder")],
    "unknown": [Fix("check that this is the right file"), _FETCH_AGAIN],
}


def remedies(damage_kind: str) -> list[Fix]:
    return _REMEDIES.get(damage_kind, [_FETCH_AGAIN, _EARLIER])


def portable_copy(file: CheckpointFile, viewer: Viewer, what: str) -> list[Fix]:
    if file.format not in ("torch-zip", "torch-legacy", "safetensors") or file.copy:
        return []
    stem, extension = os.path.splitext(file.path)
    step = [*viewer.doctor, "checkpoint", file.path, "--write", f"{stem}.portable{extension}"]
    collides = any(found.collisions for found in file.prefixed)
    return [Fix(f"write a copy {what}", [step + ["--keep-keys"] * collides])]


def allow_globals(names: Sequence[str], path: str) -> Fix:
    allowed = [name.removeprefix("builtins.").removeprefix("__main__.") for name in names]
    if "numpy.dtype" in names:  # each dtype is a class of its own, which the pickle never names
        allowed.append("*(type(numpy.dtype(code)) for code in numpy.typecodes['All'])")
    return Fix(
        "if you recognise each of them, import and allow just these: with torch.serialization."
        f'safe_globals([{", ".join(allowed)}]): torch.load({path!r}, map_location="cpu")'
    )
