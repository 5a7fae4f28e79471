from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import RTX, new_oom, old_oom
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
