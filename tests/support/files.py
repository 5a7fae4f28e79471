"""Checkpoints and scripts, as their readers capture them."""

import tempfile
from pathlib import Path

from accel_doctor.api import Context, Request
from accel_doctor.engine.resolver import Resolver
from accel_doctor.probes.script import script
from tests.machines import Machine, registry

HEADER = "import os, torch, torch.nn as nn\n"


def with_script(source, machine=None, name="train.py"):
    machine = machine or Machine()
    facts = Resolver(registry(), machine.captures.get).arguments(script.needs)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_text(source if name.endswith(".ipynb") else HEADER + source)
        capture = script.function(Context(Request(path=str(path)), None, None, None), *facts)
    return machine.replace(script={**capture, "path": name})


def saved(machine=None, **fields):
    capture = {
        "path": "m.pt", "format": "torch-zip", "shards": 0, "file_bytes": 900, "tensor_bytes": 8,
        "dtypes": [["float32", 1]], "devices": [["cpu", 8]], "globals": [], "opcodes": [],
        "protocol": 2, "nested_torch": False, "prefixed": [], "damage": None, **fields,
    }  # fmt: skip
    return (machine or Machine()).set("request", command="checkpoint").replace(checkpoint=capture)


def no_gpu():
    return Machine().without_gpu().cpu_torch()
