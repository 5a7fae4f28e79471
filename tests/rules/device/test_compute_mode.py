import pytest

from tests.machines import Machine, skipped
from tests.rules.cases import Cases
from tests.support.logs import IDLE


def held_exclusively():
    return Machine().uses(900, (70, 900)).holder(70).gpu(0, compute_mode=3)


class TestComputeMode(Cases):
    rule = "device.compute-mode"
    machines = (
        Machine().gpu(0, compute_mode=2),
        held_exclusively().cuda_fails(46),
        Machine().cuda_fails(46),
        Machine().replace(nvml=skipped("undetermined")).cuda_fails(46),
    )
    near_miss_machines = (Machine().gpu(1, compute_mode=2), held_exclusively())
    logs = (
        "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable",
        "RuntimeError: cuda runtime error (46) : all CUDA-capable devices are busy or unavailable",
    )
    near_miss_logs = (IDLE.replace("Default", "E. Process"),)

    def test_no_fix_ends_a_job(self, firing):
        report = firing.diagnose()
        assert report.problems == [self.rule]
        for fix in report.finding(self.rule)["fixes"]:
            assert fix["risk"] != "loses-work"
            assert "reboot" not in fix["description"]

    @pytest.mark.parametrize(("mode", "is_offered"), [(0, False), (2, True), (3, True)])
    def test_the_mode_is_changed_only_when_it_is_not_the_default(self, mode, is_offered):
        finding = Machine().gpu(0, compute_mode=mode).cuda_fails(46).diagnose().finding(self.rule)
        commands = " ".join(fix["command"] or "" for fix in finding["fixes"])
        assert ("--compute-mode=DEFAULT" in commands) == is_offered
