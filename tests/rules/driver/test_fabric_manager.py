import pytest

from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.health import query
from tests.support.setups import with_card
from tests.tickets.pasted import triage

ERROR_802 = (
    "UserWarning: CUDA initialization: Unexpected error from cudaGetDeviceCount(). "
    "Error 802: system not yet initialized"
)


def fabric(state, **fields):
    return {"state": state, "status": 0, **fields}


def with_nvswitch():
    return with_card(Machine(), "0x10de", "0x068000")


class TestFabricManager(Cases):
    rule = "driver.fabric-manager"
    machines = (
        with_nvswitch().cuda_fails(802),
        Machine().cuda_fails(802),
        with_nvswitch().cuda_fails(802).gpu(0, fabric=fabric(2)),
        Machine().gpu(1, fabric=fabric(1)),
        Machine().gpu(1, fabric=fabric(3, status=23)),
        Machine().gpu(1, fabric=fabric(3, healthMask=0xA9)),
        Machine().gpu(1, fabric=fabric(3, healthSummary=3)),
    )
    near_miss_machines = (
        with_nvswitch(),
        Machine().gpu(0, fabric=fabric(0, status=3)),
        Machine().gpu(0, fabric=fabric(3, healthMask=0x1AA, healthSummary=1)),
        Machine("A100").gpu(0, fabric=fabric(2)),
        Machine().gpu(1, fabric=fabric(3, healthMask=0xA9)).mask("0", 0),
    )
    logs = (
        ERROR_802,
        "systemd[1]: Failed to start NVIDIA fabric manager service.",
        query({"Fabric/State": "In Progress", "Fabric/Status": "N/A"}),
        query({"Fabric/Status": "Insufficient Resources"}),
        query({"Bandwidth": "Degraded"}),
        query({"route_unhealthy": "True"}, layout="query-v13.xml"),
        "Fabric\n  State : Not Started\n  Status : N/A",
    )
    near_miss_logs = (
        "systemd[1]: Started NVIDIA fabric manager service.",
        query({"Fabric/State": "N/A", "Fabric/Status": "N/A"}),
        "Job\n  State : In Progress",
    )

    def test_a_machine_and_a_log_get_the_same_first_fix(self):
        command = "sudo systemctl enable --now nvidia-fabricmanager"
        assert with_nvswitch().cuda_fails(802).diagnose().command() == command
        assert triage(ERROR_802).command() == command

    def test_without_an_nvswitch_the_service_belongs_on_the_hypervisor(self):
        first = Machine().cuda_fails(802).diagnose().finding(self.rule)["fixes"][0]
        assert "hypervisor" in first["description"]
        assert first["command"] is None

    @pytest.mark.parametrize("command", ["run", "ps"])
    @pytest.mark.parametrize("cuda_starts", [True, False])
    def test_a_card_outside_the_fabric_is_not_healthy(self, command, cuda_starts):
        machine = with_nvswitch().gpu(1, fabric=fabric(1))
        report = (machine if cuda_starts else machine.cuda_fails(802)).diagnose(command)
        assert report.device_field("health") == ["ok", "no-fabric"]
        assert (report.command() == "export CUDA_VISIBLE_DEVICES=0") == cuda_starts

    def test_a_degraded_fabric_does_not_hide_why_cuda_failed(self):
        report = Machine().gpu(1, fabric=fabric(3, healthSummary=3)).cuda_fails(999).diagnose()
        assert report.problems[0] == "driver.init-failed"
