from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.setups import cu126
from tests.tickets.pasted import smi


class TestArchUnsupported(Cases):
    rule = "torch.arch-unsupported"
    machines = (Machine("1080"), Machine("V100"), cu126(Machine("5090")), Machine("A100", "1080"))
    near_miss_machines = (
        Machine("4090"),
        cu126(Machine("1080")),
        Machine("A100", "1080").mask("0", 0),
        Machine("5090").torch(archs="sm_80 compute_90"),
    )
    logs = (smi(("NVIDIA GeForce RTX 5090", 1), driver="570.1", cuda="12.8") + "torch 2.5.1+cu124",)
    near_miss_logs = (smi(("NVIDIA GeForce RTX 4090", 1)) + "torch 2.5.1+cu124",)
