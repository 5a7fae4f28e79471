from tests.rules.cases import Cases
from tests.support.logs import IDLE, new_oom, old_oom


class TestWorkloadTooLarge(Cases):
    rule = "memory.workload-too-large"
    logs = (
        old_oom(2, 22, 0.5, 22.3),
        new_oom(2, 1, 23, 22.4, 0.1),
        "CUDA error: out of memory\n" + IDLE,
    )
    near_miss_logs = (
        "GPU 0: 22.40 GiB allocated, 22.50 GiB reserved, of 24.00 GiB total capacity",
    )
