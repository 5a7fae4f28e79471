from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.setups import with_card
from tests.tickets.pasted import triage

ERROR_802 = (
    "UserWarning: CUDA initialization: Unexpected error from cudaGetDeviceCount(). "
    "Error 802: system not yet initialized"
)


def with_nvswitch():
    return with_card(Machine(), "0x10de", "0x068000")


class TestFabricManager(Cases):
    rule = "driver.fabric-manager"
    machines = (with_nvswitch().cuda_fails(802), Machine().cuda_fails(802))
    near_miss_machines = (with_nvswitch(),)
    logs = (ERROR_802, "systemd[1]: Failed to start NVIDIA fabric manager service.")
    near_miss_logs = ("systemd[1]: Started NVIDIA fabric manager service.",)

    def test_a_machine_and_a_log_get_the_same_first_fix(self):
        command = "sudo systemctl enable --now nvidia-fabricmanager"
        assert with_nvswitch().cuda_fails(802).diagnose().command() == command
        assert triage(ERROR_802).command() == command

    def test_without_an_nvswitch_the_service_belongs_on_the_hypervisor(self):
        first = Machine().cuda_fails(802).diagnose().finding(self.rule)["fixes"][0]
        assert "hypervisor" in first["description"]
        assert first["command"] is None
