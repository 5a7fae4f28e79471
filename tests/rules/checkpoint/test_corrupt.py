from tests.rules.cases import Cases
from tests.support.files import saved


class TestCorrupt(Cases):
    rule = "checkpoint.corrupt"
    machines = (saved(damage={"kind": "empty", "detail": "it is empty"}),)
    near_miss_machines = (saved(),)
    logs = (
        "Weights only load failed. WeightsUnpickler error: Unsupported operand 118",
        'File "torch/serialization.py", line 9, in _legacy_load\nEOFError: Ran out of input',
    )
    near_miss_logs = (
        'File "multiprocessing/spawn.py", line 9, in _main\nEOFError: Ran out of input',
    )
