from tests.machines import Machine, child
from tests.rules.cases import Cases
from tests.support.setups import p800


class TestUnresponsive(Cases):
    rule = "driver.unresponsive"
    machines = (
        Machine().replace(nvml=child("timeout", "no answer", "NVML", system={"asking": "init"})),
        Machine().replace(libcuda=child("crashed", "killed by SIGSEGV", "cuInit")),
        p800().with_stack(runs={"table": child("timeout", "no answer")}),
    )
    near_miss_machines = (Machine().replace(libcuda=child("timeout", "no answer")),)
    logs = (
        "INFO: task nvidia-smi:4242 blocked for more than 120 seconds.",
        "ana   4242  0.0  0.0   8412  3120 pts/0    D+   10:02   0:00 nvidia-smi",
        "4242 pts/0 D+ 0:00 nvidia-smi -q",
    )
    near_miss_logs = (
        "ana 4242 0.0 0.0 8412 3120 pts/0 S+ 10:02 0:00 watch nvidia-smi",
        "INFO: task jbd2/sda1-8:412 blocked for more than 120 seconds.",
    )
