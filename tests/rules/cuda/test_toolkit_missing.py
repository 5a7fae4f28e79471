from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import NO_GPU
from tests.tickets.pasted import triage


class TestToolkitMissing(Cases):
    rule = "cuda.toolkit-missing"
    machines = (
        Machine()
        .package("deepspeed", "0.16.0")
        .extension_errors(deepspeed="CUDA_HOME does not exist"),
    )
    near_miss_machines = (Machine(), Machine().toolkit(":/usr/local/cuda", None, "CUDA_HOME"))
    logs = ("No such file or directory: ':/usr/local/cuda/bin/nvcc'", "CUDA_HOME does not exist")
    near_miss_logs = (NO_GPU + "bash: nvcc: command not found",)


def test_cuda_home_that_names_the_bin_folder_is_corrected():
    log = "export CUDA_HOME=/usr/local/cuda/bin/\nCUDA_HOME does not exist"
    assert triage(log).command() == "export CUDA_HOME=/usr/local/cuda"
