from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.setups import p800


class TestTruncated(Cases):
    rule = "visibility.truncated"
    machines = (
        *(
            Machine().mask(value, 0)
            for value in ("0-1", "0，1", "0 1", "0;1", "0,7,1", "0,,1", "0.1")
        ),
        p800().env(XPU_VISIBLE_DEVICES="0-1"),
    )
    near_miss_machines = (
        Machine().mask("0,1,", 0, 1),
        Machine().mask("1, 0", 1, 0),
        Machine().mask("0,-1", 0),
        Machine().mask("1\r", 1),
    )
    logs = ("CUDA_VISIBLE_DEVICES=0-3",)
    near_miss_logs = ("CUDA_VISIBLE_DEVICES=0,1,2,3 python",)
