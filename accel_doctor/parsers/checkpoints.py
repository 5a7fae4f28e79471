"""A checkpoint."""

from __future__ import annotations

from accel_doctor.api import Json, parser
from accel_doctor.facts.checkpoints import CheckpointFile, Prefixed
from accel_doctor.knowledge.checkpoints import global_name


@parser("checkpoint")
def checkpoint(capture: Json) -> CheckpointFile:
    damage, written = capture["damage"] or {}, capture.get("written", {})
    return CheckpointFile(
        path=capture["path"],
        format=capture["format"],
        shards=capture["shards"],
        file_bytes=capture["file_bytes"],
        tensor_bytes=capture["tensor_bytes"],
        dtypes=dict(capture["dtypes"]),
        devices=dict(capture["devices"]),
        globals=tuple(dict.fromkeys(global_name(*found) for found in capture["globals"])),
        opcodes=frozenset(capture["opcodes"]),
        protocol=capture["protocol"],
        nested_torch=capture["nested_torch"],
        prefixed=tuple(Prefixed(**found) for found in capture["prefixed"]),
        damage_kind=damage.get("kind", ""),
        damage=damage.get("detail", ""),
        copy=written.get("path", ""),
        copy_keeps_keys=written.get("keys_kept", False),
        torch_version=capture.get("torch_version", ""),
        verified=capture.get("verified", {}).get("records"),
        unchecked=tuple(capture.get("verified", {}).get("unchecked", ())),
        unread=tuple(capture.get("unread", ())),
    )
