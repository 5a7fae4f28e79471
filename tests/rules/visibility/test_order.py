from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import RTX
from tests.tickets.pasted import smi


class TestOrder(Cases):
    rule = "visibility.order"
    machines = (Machine("T4", "A100").mask("0", 1),)
    near_miss_machines = (
        Machine("A100", "T4").mask("0", 0),
        Machine("T4", "A100").cuda_sees(1, 0),
        Machine("T4", "A100").mask("0", 0).env(CUDA_DEVICE_ORDER="PCI_BUS_ID"),
    )
    logs = (
        smi(("Tesla T4", 1), (RTX, 1)) + f'Device 0: "{RTX}"',
        smi(("Tesla T4", 1), (RTX, 1)) + f">>> torch.cuda.get_device_name(0)\n'{RTX}'",
    )
    near_miss_logs = (smi(("Tesla T4", 1), (RTX, 1)) + 'Device 0: "Tesla T4"',)
