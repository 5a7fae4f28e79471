from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import OWN

NUMPY = (
    "A module that was compiled using NumPy 1.x cannot be run in\nNumPy 2.0.1 as it may crash.\n"
)


class TestNumpyAbi(Cases):
    rule = "torch.numpy-abi"
    machines = (
        Machine().torch("2.2.2+cu121", "12.1"),
        Machine().set("torch_import", output="Failed to initialize NumPy: _ARRAY_API not found"),
    )
    near_miss_machines = (
        Machine().torch("2.3.0+cu121", "12.1"),
        Machine().torch("2.2.2+cu121", "12.1").package("numpy", "1.26.4"),
    )
    logs = ("RuntimeError: Numpy is not available", NUMPY)
    near_miss_logs = (NUMPY + OWN,)
