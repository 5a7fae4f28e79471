from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import NO_GPU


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
