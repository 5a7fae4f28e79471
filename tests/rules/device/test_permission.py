from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import NO_GPU
from tests.support.setups import p800
from tests.tickets.pasted import triage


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
        Machine().nvml_fails(17).cuda_fails(100),
        _closed_xpu_nodes(),
    )
    near_miss_machines = (
        Machine().nodes(mode="660", group="video"),
        Machine().cuda_sees(0).nodes("nvidia1", accessible=False).gpu_fails(1, 4),
    )
    logs = (
        "Unable to open /dev/kfd read-write: Permission denied",
        "crw-rw---- 1 root video 195, 0 Jan 3 10:00 /dev/nvidia0\n" + NO_GPU,
    )
    near_miss_logs = (
        "crw-rw---- 1 root video 195, 0 Jan 3 10:00 /dev/nvidia0\nCUDA available: True",
        "PermissionError: [Errno 13] Permission denied: '/data/train'",
    )

    def test_access_that_wsl_blocks_is_mended_in_windows(self):
        live = Machine().set("host", wsl=True).nvml_fails(17).cuda_fails(100).diagnose()
        pasted = triage(
            "WSL2: Failed to initialize NVML: GPU access blocked by the operating system"
        )
        assert live.problems == pasted.problems == [self.rule]
        assert live.finding(self.rule)["fixes"] == pasted.finding(self.rule)["fixes"]
        assert "WDDM" in live.finding(self.rule)["fixes"][0]["description"]
