from tests.machines import Machine
from tests.rules.cases import Cases


class TestComputeMode(Cases):
    rule = "device.compute-mode"
    machines = (Machine().gpu(0, compute_mode=2),)
    near_miss_machines = (
        Machine().gpu(1, compute_mode=2),
        Machine().uses(900, (70, 900)).holder(70).gpu(0, compute_mode=3),
    )
