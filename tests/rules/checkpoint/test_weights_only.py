import pytest

from tests.rules.cases import Cases
from tests.support.files import saved
from tests.support.logs import fixes_for
from tests.tickets.pasted import triage


class TestWeightsOnly(Cases):
    rule = "checkpoint.weights-only"
    machines = (
        saved(globals=[["argparse", "Namespace"]]),
        saved(globals=[["posix", "system"]], format="paddle"),
        saved(opcodes=[149], protocol=4),
        saved(format="torch-legacy", torch_version="2.16.0+cu132"),
    )
    near_miss_machines = (
        saved(format="torch-legacy", torch_version="2.15.0"),
        saved(globals=[["collections", "OrderedDict"], ["__builtin__", "set"]]),
        saved(globals=[["numpy", "ndarray"]], format="paddle"),
    )
    logs = (
        "Unsupported global: GLOBAL argparse.Namespace was not an allowed global by default.",
        "UnpicklingError: Cannot use ``weights_only=True`` with a checkpoint that is not in "
        "the zipfile format",
    )
    near_miss_logs = ("FutureWarning: You are using `torch.load` with `weights_only=False`",)

    def test_a_log_gets_the_fix_that_the_file_would_get(self):
        fix = fixes_for("Unsupported global: GLOBAL numpy.dtype was not an allowed global")[0]
        assert "safe_globals([numpy.dtype, *(type(numpy.dtype(code))" in fix

    @pytest.mark.parametrize(
        "line",
        [
            "Trying to load unsupported GLOBAL posix.system whose module posix is blocked.",
            "Unsupported global: GLOBAL subprocess.Popen was not an allowed global by default.",
            "Unsupported global: GLOBAL eval was not an allowed global by default.",
        ],
    )
    def test_a_dangerous_global_in_a_log_is_never_allowed(self, line):
        log = f"_pickle.UnpicklingError: Weights only load failed.\n{line}"
        assert triage(log).text(self.rule).startswith("Dangerous")
        assert fixes_for(log) == [
            "do not load it or allow these. Ask its source for a safetensors file",
            "accel-doctor checkpoint FILE",
        ]
