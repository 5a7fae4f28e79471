from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import RTX, fixes_for, new_oom, old_oom
from tests.support.setups import in_pid_namespace
from tests.tickets.pasted import smi


class TestHeldByOthers(Cases):
    rule = "memory.held-by-others"
    machines = (
        Machine().uses(79000, (60, 79000)).holder(60),
        Machine().uses(79000, (60, 79000), gpu=1).holder(60).mask("0,1", 0, 1),
        in_pid_namespace().uses(79000),
    )
    near_miss_machines = (
        Machine().uses(40000, (60, 40000)).holder(60),
        Machine().uses(79000, (60, 79000), gpu=1).holder(60),
        Machine().uses(79000, (60, 79000)).holder(60).mask("1", 1),
        Machine().uses(79000, (60, 79000)).holder(60, uid=1000),
        in_pid_namespace().uses(79000, (91234, 79000)).holder(60, uid=1000),
    )
    logs = (
        old_oom(1, 2, 0.1, 2.1),
        new_oom(1, 0.1, 3, 2, 0.1),
        "CUDA error: out of memory\n" + smi((RTX, 23000), processes=[(0, 7, 22990)]),
    )
    near_miss_logs = (smi((RTX, 23000), processes=[(0, 7, 22990)]),)

    def test_among_different_cards_an_index_from_a_log_comes_with_the_order(self):
        table = smi((RTX, 23000), ("NVIDIA RTX A5000", 1), processes=[(0, 7, 22990)])
        command = fixes_for("CUDA error: out of memory\n" + table)[0]
        assert "CUDA_DEVICE_ORDER=PCI_BUS_ID" in command
        assert "CUDA_VISIBLE_DEVICES=1" in command
