import pytest

from tests.machines import DATA, Machine
from tests.rules.cases import Cases
from tests.support.health import query
from tests.tickets.pasted import triage

KUNLUNXIN = (DATA / "xpu-smi/table.txt").read_text()
AMD = (DATA / "smi/amd/monitor.txt").read_text()
LAPTOP = "NVIDIA GeForce RTX 4070 Laptop GPU"
LOWERED = {"power_limit_mw": 250_000, "default_power_limit_mw": 400_000}


def shows(*looks, utilization=100, **fields):
    return Machine().gpu(1, clock_events=list(looks), utilization=utilization, **fields)


class TestThrottled(Cases):
    rule = "device.throttled"
    machines = (
        shows(*[0x89] * 4, utilization=0),
        shows(*[0x48] * 4),
        shows(*[0x24] * 4),
        shows(*[0x20] * 4, utilization=None),
        shows(*[0x8] * 4),
        shows(*[0x20] * 4, utilization=30, temperature=92),
        shows(*[0x20] * 4, name=LAPTOP, temperature=87),
        Machine().kunlunxin(KUNLUNXIN.replace("41C", "99C", 1)),
    )
    near_miss_machines = (
        *(shows(bit) for bit in (0, 0x1, 0x2, 0x4, 0x10, 0x100)),
        shows(0x4, **LOWERED),
        shows(0x8, 0),
        shows(0x40, 0x40, 0x4),
        shows(*[0x20] * 4, utilization=0),
        shows(*[0x20] * 4, name=LAPTOP, temperature=38),
        shows(0, temperature=96),  # Its own reasons say that it runs at full speed.
    )
    logs = (
        "Detected clocks event due to thermal violation in GPU 2. Verify that the cooling works",
        query({"HW Power Brake Slowdown": "Active"}),
        query({"SW Thermal Slowdown": "Active"}),
        query({"clocks_event_reason_hw_power_brake_slowdown": "Active"}, layout="query-v13.xml"),
        query(
            {"clocks_throttle_reason_hw_thermal_slowdown": "Active"}, layout="query-v10-volta.xml"
        ),
        "HW Slowdown : Active\n  HW Thermal Slowdown : Active",
        AMD.replace("66 °C", "111 °C"),
    )
    near_miss_logs = (
        query({"HW Slowdown": "Active"}),
        query({"SW Thermal Slowdown": "Active", "Utilization/GPU": "0 %"}) + query(),
        query({"SW Thermal Slowdown": "Active", "Utilization/GPU": "0 %"}),
        query({"Counters/HW Thermal Slowdown": "900000 us"}),
        "Detected clocks event due to power violation in GPU 2.",
        AMD.replace("66 °C", "103 °C"),
    )

    def test_the_evidence_has_the_reason_and_the_clock(self):
        report = shows(*[0x88] * 4, clock_mhz=210, max_clock_mhz=1410).diagnose()
        assert report.finding(self.rule)["evidence"] == [
            "GPU 1 shows HW Power Brake Slowdown on 4 looks at 35 °C, and runs at 210 of 1410 MHz."
        ]
        assert report.device_field("health") == ["ok", "throttled"]

    def test_a_lowered_power_limit_is_info_and_leaves_the_card_healthy(self):
        report = shows(0x4, **LOWERED).diagnose()
        assert report.command(self.rule) == "sudo nvidia-smi -i 1 -pl 400"
        assert report.device_field("health") == ["ok", "ok"]

    @pytest.mark.parametrize("first", [True, False])
    def test_of_two_pastes_the_one_under_load_counts(self, first):
        idle = query({"Idle": "Active", "Utilization/GPU": "0 %"})
        hot = query({"SW Thermal Slowdown": "Active"})
        assert triage(idle + hot if first else hot + idle).problems == [self.rule]
