from tests.machines import Machine
from tests.rules.cases import Cases


class TestTooFew(Cases):
    rule = "device.too-few"
    machines = (
        Machine().set("request", expect_devices=8),
        Machine().mask("1", 1).set("request", expect_devices=2),
        Machine().without_gpu().set("request", expect_devices=1),
    )
    near_miss_machines = (
        Machine().set("request", expect_devices=2),
        Machine().set("request", expect_devices=1),
    )
    logs = ("Tensor parallel size (2) exceeds available GPUs (1)",)
    near_miss_logs = ("Tensor parallel size: 2, number of available GPUs: 2",)
