import pytest

from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.health import query, without_readings, xid
from tests.tickets.pasted import triage

ASKED = xid(154, "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)")


class TestResetRequired(Cases):
    rule = "device.reset-required"
    machines = (
        *(Machine().gpu(1, recovery_action=action) for action in (1, 2, 3, 4, 5, 6, 7, 40)),
        Machine().gpu(1, recovery_action=1).logged(xid(120, bus="37")),
        Machine().gpu(0, remapped_rows=[1, 0, 1, 0]),
        Machine().gpu(0, retirement_pending=1),
        Machine().gpu(0, repair_pending=[0, 1]),
        Machine().gpu(0, errors={"ecc_aggregate": 14}),
        Machine().gpu_fails(1, 16),
        Machine().gpu(0, recovery_action=1).cuda_fails(46),
        without_readings(Machine()).logged(ASKED),
    )
    near_miss_machines = (
        Machine().gpu(0, remapped_rows=[1, 3, 0, 0], repair_pending=[0, 0]),
        Machine().gpu(0, errors={"recovery_action": 2}),
    )
    logs = (
        "pynvml.NVMLError_ResetRequired: GPU requires reset",
        ASKED,
        "CUDA error: CUDA-capable device(s) is/are busy or unavailable\n"
        "NVRM: Assertion failed: Reset required [NV_ERR_RESET_REQUIRED] (0x00000062)",
        "WARNING: infoROM is corrupted at gpu 0000:0B:00.0",
        query({"GPU Recovery Action": "Drain and Reset"}),
        query({"Remapped Rows/Pending": "Yes"}),
        query({"TPC Repair Pending": "Yes"}),
        query({"Reset Required": "Yes"}, layout="query-450-volta.txt"),
        query({"Pending Page Blacklist": "Yes"}, layout="query-450-volta.txt"),
        query({"gpu_recovery_action": "Reboot"}, layout="query-v13.xml"),
        query({"pending_retirement": "Yes"}, layout="query-v10-volta.xml"),
    )
    near_miss_logs = (query({"MIG Mode/Pending": "Enabled"}), "Jobs\nPending : Yes")

    @pytest.mark.parametrize(
        ("fields", "severity", "second_fix"),
        [
            ({"remapped_rows": [0, 1, 1, 0]}, "warning", "sudo nvidia-smi -r -i 1"),
            ({"recovery_action": 1}, "error", "sudo nvidia-smi -r -i 1"),
            ({"recovery_action": 2}, "error", "sudo reboot"),
            ({"recovery_action": 3}, "warning", None),
        ],
    )
    def test_the_action_decides_the_severity_and_the_fix(self, fields, severity, second_fix):
        finding = Machine().gpu(1, **fields).diagnose().finding(self.rule)
        commands = [fix["command"] for fix in finding["fixes"]]
        assert finding["severity"] == severity
        assert commands[:2] == ["export CUDA_VISIBLE_DEVICES=0", second_fix]

    def test_a_card_that_answers_nothing_else_is_still_lost(self):
        report = Machine().gpu_fails(1, 16).diagnose()
        assert report.problems == [self.rule, "device.lost"]
        assert report.device_field("health") == ["ok", "lost"]

    def test_a_logged_request_leaves_the_lead_to_the_xid_that_caused_it(self):
        assert triage(f"{xid(119)}\n{ASKED}\nNVRM: [NV_ERR_RESET_REQUIRED]").problems == [
            "device.xid"
        ]
