from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import LSOF, RTX, old_oom
from tests.support.setups import in_pid_namespace
from tests.tickets.pasted import smi


class TestUnaccounted(Cases):
    rule = "memory.unaccounted"
    machines = (
        Machine().uses(30000),
        Machine().uses(30000).orphan(50, idle=False),
        Machine().uses(30000).set("holders", denied=9),
    )
    near_miss_machines = (
        Machine().uses(20100, (60, 20000)).holder(60),
        Machine().uses(60000, (60, 5000)).holder(60),  # managed memory
        Machine()
        .uses(3534)
        .gpu(0, graphics=[[60, 1204 << 20]])
        .holder(60)
        .orphan(70, context=None),
        Machine().gpu(0, memory={"total": 80 << 30, "free": 79 << 30, "reserved": None}),
        Machine().uses(30000, (60, 30000)).set("holders", unseen=[60]),
        Machine().uses(30000).gpu(0, name="NVIDIA GH200 480GB").gpu(1, name="NVIDIA GH200 480GB"),
        in_pid_namespace().uses(30000),
    )
    logs = (smi((RTX, 20000)) + LSOF, old_oom(1, 2, 0.1, 2.1) + smi((RTX, 21000)))
    near_miss_logs = (smi((RTX, 20000)).partition("| Processes")[0], smi((RTX, 400)))
