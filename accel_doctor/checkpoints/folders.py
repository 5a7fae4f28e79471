"""A folder that holds a model: which of its files are read, and their one capture."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence

from accel_doctor.checkpoints.archives import Verifier
from accel_doctor.checkpoints.faults import beyond
from accel_doctor.checkpoints.reader import Reading
from accel_doctor.checkpoints.recognition import Unsupported
from accel_doctor.checkpoints.summary import summarise
from accel_doctor.engine.model import Json, UsageError
from accel_doctor.knowledge.checkpoints import global_name, is_dangerous

MAX_ENTRIES, _MAX_DEPTH = 50_000, 2
_WEIGHTS = r"\.(safetensors|bin|pt|pth|ckpt|pdparams|distcp)$|\.index(\.\w+)?\.json$|^\.metadata$"
_OTHER_FORMATS = r"\.(gguf|h5|onnx|msgpack|joblib|pb|tflite|keras|npz|nemo)$"
# A trainer saves these beside the model, and loads them in its own way.
_TRAINING_STATE = r"(training_args|optimizer|scheduler|scaler|rng_state|random_states|sampler)"
_NUMBERED = r"(.*-)(\d{1,6})(-of-)(\d{1,6})(\.\w+)"


def files_to_read(folder: str) -> list[str]:
    """Its weights, two levels deep, as paths within it. An index stands for its shards."""
    found, others, entries = [], [], 0
    for parent, folders, names in os.walk(folder, onerror=_refuse):
        if (entries := entries + len(folders) + len(names)) > MAX_ENTRIES:
            raise beyond(f"{MAX_ENTRIES:,} entries in a folder")
        inside = os.path.relpath(parent, folder)
        deeper = inside == "." or inside.count(os.sep) + 1 < _MAX_DEPTH
        folders[:] = sorted(name for name in folders if deeper and not name.startswith("."))
        found += [os.path.normpath(os.path.join(inside, name)) for name in _chosen(names)]
        others += [name for name in names if re.search(_OTHER_FORMATS, name)]
    if not found:
        only = f" The format of {min(others)!r} is not supported." if others else ""
        raise UsageError(f"{folder!r} holds no torch, safetensors or Paddle weights.{only}")
    return found


def _refuse(error: OSError) -> None:
    raise UsageError(f"cannot read {error.filename!r}: {error.strerror}.")


def _chosen(names: Sequence[str]) -> list[str]:
    weights = {name for name in names if re.search(_WEIGHTS, name) and not name.startswith("._")}
    if any(name.endswith(".distcp") for name in weights):
        weights = {name for name in weights if not name.endswith(".distcp")} | {".metadata"}
    series = {m.group(1, 3, 4, 5): len(m[2]) for n in weights if (m := re.fullmatch(_NUMBERED, n))}
    for (stem, of, count, extension), width in series.items():
        numbers = range(min(int(count), MAX_ENTRIES) + 1)
        shards = [f"{stem}{number:0{width}}{of}{count}{extension}" for number in numbers]
        index = f"{stem[:-1].partition('.')[0]}{extension}.index"
        if any(name.startswith(index) for name in weights):
            weights.difference_update(shards)
        elif shards[0] not in weights:  # they count from 1, and each has to be there
            weights.update(shards[1:])
    return sorted(weights)


def summarise_folder(folder: str, names: Sequence[str], verifier: Verifier | None) -> Json:
    """Its files are loaded one by one, so a device needs room for the largest, not for all."""
    dtypes: Counter[str] = Counter()
    devices: Counter[str] = Counter()
    whole: Json = {
        **dict.fromkeys(("shards", "file_bytes", "tensor_bytes", "protocol"), 0),
        **{key: [] for key in ("globals", "opcodes", "prefixed", "unread")},
        "path": folder,
        "format": "folder",
        "nested_torch": False,
    }
    damages = []
    for name in names:
        path = os.path.join(folder, name)
        if not os.path.exists(path):
            damages.append({"kind": "missing-shard", "detail": f"{name}: it is missing"})
            continue
        try:
            part = summarise(Reading(path, verifier=verifier))
        except Unsupported:
            whole["unread"].append(name)
            continue
        if damage := part["damage"]:
            if damage["kind"] == "unknown" and not is_surely_weights(name):
                whole["unread"].append(name)  # many programs call their files .bin
                continue
            damages.append({**damage, "detail": f"{name}: {damage['detail']}"})
        whole["shards"] += part["shards"] or 1
        whole["file_bytes"] += part["file_bytes"]
        is_model = not re.match(_TRAINING_STATE, os.path.basename(name))
        by_torch_load = is_model and part["format"] in ("torch-zip", "torch-legacy", "index")
        whole["globals"] += [
            found for found in part["globals"] if by_torch_load or is_dangerous(global_name(*found))
        ]
        if by_torch_load:
            whole["opcodes"] = sorted({*whole["opcodes"], *part["opcodes"]})
            whole["protocol"] = max(whole["protocol"], part["protocol"])
        if is_model:
            whole["tensor_bytes"] += part["tensor_bytes"]
            dtypes.update(dict(part["dtypes"]))
            devices |= Counter(dict(part["devices"]))
            whole["prefixed"] += [{**p, "where": f" {name}{p['where']}"} for p in part["prefixed"]]
    if len(whole["unread"]) == len(names):
        raise UsageError(f"the format of {names[0]!r} in {folder!r} is not supported.")
    if damages[1:]:
        damages[0]["detail"] += f", and {len(damages) - 1} more files are bad"
    return {
        **whole,
        "dtypes": dtypes.most_common(),
        "devices": devices.most_common(),
        "damage": damages[0] if damages else None,
    }


def is_surely_weights(name: str) -> bool:
    return "pytorch_model" in name or not name.endswith(".bin")
