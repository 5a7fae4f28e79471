"""The cases and near misses of the rules on checkpoints and scripts."""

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


_PREFIXED = {"where": "", "prefixes": ["module."], "example": ["module.w", "w"], "collisions": []}
_MASK = 'os.environ["CUDA_VISIBLE_DEVICES"] = "1"\n'
_WRAP = "model = nn.DataParallel(nn.Linear(2, 2), device_ids=[1, 0])"

FILE_CASES = {
    "checkpoint.corrupt": ([saved(damage={"kind": "empty", "detail": "it is empty"})], [saved()]),
    "checkpoint.device-unavailable": (
        [
            saved(devices=[["cuda:2", 8]]),
            saved(no_gpu(), devices=[["cuda:0", 8]]),
            saved(devices=[["npu:0", 8]]),
            saved(Machine().mask("1", 1), devices=[["cuda:1", 8]]),
            saved(Machine().uses(78_000), devices=[["cuda:0", 4 << 30]]),
            saved(Machine().uses(79 * 1024 - 52), devices=[["cuda:0", 8]]),  # no room for a context
        ],
        [
            saved(devices=[["cuda:1", 4 << 30]]),
            saved(Machine().uses(78_000), devices=[["cuda:0", 1 << 20]]),
            saved(Machine().kunlunxin(), devices=[["cuda:0", 8]]),
            saved(no_gpu()),
        ],
    ),
    "checkpoint.key-prefix": (
        [saved(prefixed=[_PREFIXED])],
        [saved(prefixed=[_PREFIXED], written={"path": "out.pt"})],
    ),
    "checkpoint.weights-only": (
        [
            saved(globals=[["argparse", "Namespace"]]),
            saved(globals=[["posix", "system"]], format="paddle"),
            saved(opcodes=[149], protocol=4),
            saved(format="torch-legacy", torch_version="2.16.0+cu132"),
        ],
        [
            saved(format="torch-legacy", torch_version="2.15.0"),
            saved(globals=[["collections", "OrderedDict"], ["__builtin__", "set"]]),
            saved(globals=[["numpy", "ndarray"]], format="paddle"),
        ],
    ),
    "visibility.invalid-ordinal": (
        [with_script('x.to("cuda:2")')],
        [with_script('x.to("cuda:1")')],
    ),
    "code.mask-set-late": (
        [with_script("torch.cuda.is_available()\n" + _MASK)],
        [with_script(_MASK + "torch.cuda.is_available()")],
    ),
    "code.dataparallel-primary": (
        [with_script(_WRAP + ".cuda()")],
        [with_script(_WRAP + ".cuda(1)")],
    ),
    "code.load-without-map-location": (
        [with_script('torch.load("m.pt")', no_gpu())],
        [with_script('torch.load("m.pt")'), with_script('torch.load("m.pt", "cpu")', no_gpu())],
    ),
    "code.device-mismatch": (
        [with_script("torch.ones(2).cuda() + torch.ones(2)")],
        [with_script("torch.ones(2).cuda() + torch.tensor(2.0)")],
    ),
}
