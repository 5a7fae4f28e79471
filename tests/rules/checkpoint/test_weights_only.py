from tests.rules.cases import Cases
from tests.support.files import saved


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
