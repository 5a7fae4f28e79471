from tests.machines import Machine
from tests.rules.cases import Cases


class TestSmokeFailed(Cases):
    rule = "torch.smoke-failed"
    machines = (Machine().computes(matmul=0.5),)
    near_miss_machines = (Machine().computes(matmul=1e-7, convolution=1e-3),)
