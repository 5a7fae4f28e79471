from tests.machines import SYSTEM, Machine
from tests.rules.cases import Cases
from tests.support.logs import IDLE
from tests.support.setups import COMPAT, docker
from tests.tickets.pasted import triage

ERROR_804 = "Error 804: forward compatibility was attempted on non supported HW"


class TestCompatLibrary(Cases):
    rule = "driver.compat-library"
    machines = (
        Machine()
        .cuda_fails(803, f"{COMPAT}/libcuda.so.570.1")
        .on_loader_path(COMPAT, "libcuda.so.570.1"),
        docker().cuda_fails(804, f"{SYSTEM}/libcuda.so.590.1"),
    )
    near_miss_machines = (Machine().on_loader_path(COMPAT, "libcuda.so.590.1"),)
    logs = ("CUDA_ERROR_SYSTEM_DRIVER_MISMATCH\nLD_LIBRARY_PATH=/usr/local/cuda/compat", ERROR_804)
    near_miss_logs = ("LD_LIBRARY_PATH=/usr/local/cuda/compat",)

    def test_a_reboot_is_offered_only_while_nvidia_smi_may_be_failing(self):
        def commands(log):
            return [fix["command"] for fix in triage(log).finding(self.rule)["fixes"]]

        assert "sudo reboot" in commands(ERROR_804)
        assert "sudo reboot" not in commands(IDLE + ERROR_804)
