from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.setups import p800


def _closed_xpu_nodes():
    machine = p800()
    for node in machine.stack["nodes"]:
        node.update(mode="660", allowed=False, accessible=False)
    return machine


class TestPermission(Cases):
    rule = "device.permission"
    machines = (
        Machine()
        .nodes(mode="660", group="video", allowed=False, accessible=False)
        .nvml_fails(4)
        .cuda_fails(100),
        Machine().nvml_fails(4).cuda_fails(100),
        Machine()
        .env(SLURM_JOB_ID="7")
        .nodes("nvidia0", "nvidia1", accessible=False)
        .gpu_fails(0, 4)
        .gpu_fails(1, 4)
        .cuda_fails(100),
        _closed_xpu_nodes(),
    )
    near_miss_machines = (
        Machine().nodes(mode="660", group="video"),
        Machine().cuda_sees(0).nodes("nvidia1", accessible=False).gpu_fails(1, 4),
    )
    logs = ("Unable to open /dev/kfd read-write: Permission denied",)
