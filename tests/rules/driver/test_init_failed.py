from tests.machines import Machine
from tests.rules.cases import Cases


class TestInitFailed(Cases):
    rule = "driver.init-failed"
    machines = (
        Machine().cuda_fails(999),
        Machine().gpu(0, mig_mode=1, mig_instances=[]).cuda_fails(100),
    )
    near_miss_machines = (Machine().set("nvidia_kernel", uvm_loaded=False),)
    logs = ("CUDA initialization: CUDA unknown error - this may be due to",)
