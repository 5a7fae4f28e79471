from tests.machines import DATA, Machine
from tests.rules.cases import Cases
from tests.support.health import ascend

WARNING = (DATA / "smi/ascend/20-chips-of-one-card.txt").read_text()
HEALTHY = WARNING.replace("Warning", "OK     ")


class TestAlarm(Cases):
    rule = "device.alarm"
    machines = (ascend(WARNING), ascend(WARNING.replace("Warning", "Alarm  ")))
    near_miss_machines = (ascend(HEALTHY), Machine())
    logs = (WARNING,)
    near_miss_logs = (HEALTHY,)

    def test_an_unknown_health_has_not_passed(self):
        assert ascend(HEALTHY).diagnose().outcome(self.rule) == "passed"
        unknown = ascend(WARNING.replace("Warning", "UNKNOWN"))
        assert unknown.diagnose().outcome(self.rule) == "undetermined"
