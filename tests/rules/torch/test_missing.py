from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.setups import p800


class TestMissing(Cases):
    rule = "torch.missing"
    machines = (
        Machine().without_torch(),
        Machine().without_gpu().without_torch(),
        p800().without_torch(),
    )
    near_miss_machines = (
        Machine().without_torch().package("jax", "0.10.2"),
        Machine().without_gpu().without_torch().set("python", chosen_by="PATH"),
    )
    logs = ("No module named 'torch'",)
    near_miss_logs = ("No module named 'torch._six'",)
