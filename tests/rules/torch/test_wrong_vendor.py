from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import IDLE, NO_GPU
from tests.support.setups import p800, with_card


class TestWrongVendor(Cases):
    rule = "torch.wrong-vendor"
    machines = (Machine().torch("2.8.0+rocm6.4", cuda=None, hip="6.4"), p800().without_xmlir())
    near_miss_machines = (
        with_card(Machine().torch("2.8.0+rocm6.4", cuda=None, hip="6.4"), "0x1002"),
    )
    logs = ("RX 7900 XTX\ntorch 2.3.0+cu121\n" + NO_GPU, IDLE + "No HIP GPUs are available")
    near_miss_logs = (
        "RX 7900 XTX\ntorch 2.3.0+rocm6.0\n",
        "AMD Ryzen 7 with Radeon Graphics\ntorch 2.3.0+cu121",
    )
