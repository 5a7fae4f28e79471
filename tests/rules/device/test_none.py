from tests.machines import Machine
from tests.rules.cases import Cases


class TestNone(Cases):
    rule = "device.none"
    severity = "info"
    machines = (Machine().without_gpu(), Machine().without_gpu().cpu_torch())
    near_miss_machines = (Machine(),)
