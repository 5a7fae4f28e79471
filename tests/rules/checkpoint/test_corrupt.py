from tests.rules.cases import Cases
from tests.support.files import saved
from tests.support.logs import fixes_for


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
    beside_the_symptom = 'File "torch/serialization.py", line 1384, in _legacy_load'

    def test_the_first_byte_tells_a_pointer_from_a_web_page(self):
        error = "_pickle.UnpicklingError: invalid load key, '{}'."
        assert fixes_for(error.format("v"))[0] == "git lfs pull"
        assert "direct link" in fixes_for(error.format("<"))[0]
        assert "compare its size" in fixes_for(error.format("\\x00"))[0]
