import pytest

from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import OWN
from tests.tickets.pasted import triage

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


@pytest.mark.parametrize(
    ("python", "command"), [("3.12", "python -m pip install 'numpy<2'"), ("3.13", None)]
)
def test_numpy_1_is_advised_only_where_it_has_a_wheel(python, command):
    assert triage(f"Python {python}.1\n{NUMPY}").command() == command


@pytest.mark.parametrize(("system", "pinned"), [("linux", False), ("windows", True)])
def test_installing_torch_2_3_holds_numpy_back_on_windows(system, pinned):
    machine = Machine().cpu_torch("2.3.1+cpu").package("numpy", "1.26.4").set("host", system=system)
    assert ("numpy<2" in machine.diagnose().command()) is pinned
