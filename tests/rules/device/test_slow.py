from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.health import four, timed

USUAL = (260, 24)


class TestSlow(Cases):
    rule = "device.slow"
    machines = (
        timed(four(), USUAL, USUAL, (120, 24), USUAL),
        timed(four(), USUAL, (255, 12), USUAL, USUAL),
        timed(Machine(), USUAL, (150, 24)),
    )
    near_miss_machines = (
        timed(four(), USUAL, (235, 17), (270, 25), USUAL),
        timed(Machine("A100", "T4"), USUAL, (25, 6)),
        timed(Machine("4090", "4090"), USUAL, (260, 6)),
        timed(Machine(), USUAL, (100, 24)).uses(900, (50, 900), gpu=1).holder(50),
    )

    def test_it_names_the_card_and_both_rates(self):
        report = self.machines[0].diagnose()
        assert "GPU 2 reaches 120.0 TFLOP/s, and others of its model 260.0" in report.text(
            self.rule
        )
        assert report.device_field("health") == ["ok", "ok", "slow", "ok"]
        assert report.command() == "export CUDA_VISIBLE_DEVICES=0,1,3"

    def test_a_card_that_was_not_timed_has_not_passed(self):
        assert self.near_miss_machines[0].diagnose().outcome(self.rule) == "passed"
        assert self.near_miss_machines[-1].diagnose().outcome(self.rule) == "undetermined"
        assert four().diagnose().outcome(self.rule) == "not-applicable"
