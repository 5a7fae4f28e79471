from tests.machines import Machine
from tests.rules.cases import Cases


class TestCudaUnavailable(Cases):
    rule = "torch.cuda-unavailable"
    machines = (Machine().imports(cuda_available=False, cuda_warnings=["Error 2: out of memory"]),)
    near_miss_machines = (Machine().imports(cuda_available=False),)
