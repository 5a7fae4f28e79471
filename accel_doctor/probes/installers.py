"""The package managers that are really there, and what conda has recorded of an environment."""

from __future__ import annotations

import json
import os
import re

from accel_doctor.api import Context, Json
from accel_doctor.engine.target import find_program
from accel_doctor.probes.files import read_text

_CONDAS = ("conda", "mamba", "micromamba")
_PUBLIC_CHANNEL = r"(?:^|/)(conda-forge|pytorch)(?:/[\w-]+)?$"


def find_installers(context: Context, prefix: str) -> Json:
    """Each installer as the user would type it: its name if it is on PATH, or else its path."""
    env = context.target.env
    on_path = env.get("PATH", "").split(os.pathsep)

    def as_typed(program: str) -> str | None:
        folder, name = os.path.split(program)
        name = re.sub(r"(?i)(\.exe|-script\.py)$", "", name)
        if name not in ("uv", *_CONDAS):
            return None
        return name if find_program(name, on_path) else find_program(name, [folder])

    home = env.get("HOME") or env.get("USERPROFILE", "")
    uvs = ["uv", env.get("UV", ""), *(f"{home}/{f}/bin/uv" for f in (".local", ".cargo"))]
    created_by = re.findall(r"(?m)^# cmd: (\S+)", read_text(f"{prefix}/conda-meta/history"))[:1]
    condas = [*created_by, env.get("CONDA_EXE", ""), env.get("MAMBA_EXE", ""), *_CONDAS]
    return {
        "uv": next(filter(None, map(as_typed, uvs)), None),
        "conda": next(filter(None, map(as_typed, condas)), None),
    }


def conda_record(path: str) -> Json:
    """What a companion needs of torch. A private channel's name is not kept."""
    try:
        record = json.loads(read_text(path, 8_000_000))
        needs = [line for line in record["depends"] if line.startswith("pytorch ")]
        channel = re.search(_PUBLIC_CHANNEL, record.get("channel") or "")
    except (ValueError, LookupError, TypeError, AttributeError):
        return {"depends": [], "channel": None}
    return {"depends": needs, "channel": channel and channel[1]}
