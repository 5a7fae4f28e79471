import pytest

from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.health import four, timed


class TestTooFew(Cases):
    rule = "device.too-few"
    machines = (
        Machine().set("request", expect_devices=8),
        Machine().mask("1", 1).set("request", expect_devices=2),
        Machine().without_gpu().set("request", expect_devices=1),
    )
    near_miss_machines = (
        Machine().set("request", expect_devices=2),
        Machine().set("request", expect_devices=1),
    )
    logs = ("Tensor parallel size (2) exceeds available GPUs (1)",)
    near_miss_logs = ("Tensor parallel size: 2, number of available GPUs: 2",)

    @pytest.mark.parametrize(
        ("machine", "cause"),
        [
            (four().gpu(1, ecc_volatile=1), "device.ecc"),
            (four().gpu(1, ecc_volatile=1, clock_events=[0x80] * 4), "device.ecc"),
            (four().gpu(1, clock_events=[0x80] * 4), "device.throttled"),
            (four().gpu(1, fabric={"state": 3, "status": 23}), "driver.fabric-manager"),
            (timed(four(), (260, 24), (99, 24), (260, 24), (260, 24)), "device.slow"),
        ],
    )
    def test_only_healthy_cards_count(self, machine, cause):
        assert self.rule not in machine.set("request", expect_devices=3).diagnose().ids
        finding = machine.set("request", expect_devices=4).diagnose().finding(self.rule)
        assert (finding["caused_by"], "but 3 can" in finding["summary"]) == (cause, True)

    def test_a_card_whose_finding_is_ignored_counts(self):
        machine = four().gpu(1, clock_events=[0x80] * 4).set("request", expect_devices=4)
        assert machine.diagnose(ignored={"device.throttled"})["status"] == "ok"
