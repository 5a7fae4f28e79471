from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.health import four, nvlink_status, without_readings, xid
from tests.tickets.pasted import triage

ERROR = "CUDA error: uncorrectable NVLink error detected during the execution"
FATAL = xid(74, "NVLink: fatal error detected on link 2")
V100 = {"model": "Tesla V100-SXM2-16GB", "links": 6}


def linked(machine, *down, links=12, **fields):
    for number, count in enumerate(down):
        machine.gpu(number, nvlinks=[0] * count + [1] * (links - count), **fields)
    return machine


class TestNvlink(Cases):
    rule = "device.nvlink"
    machines = (
        linked(four(), 0, 2, 0, 0),
        linked(four(), 0, 12, 0, 0),
        linked(four(), 12, 12, 12, 12),
        linked(four(), 6, 6, 7, 6, links=18),
        without_readings(Machine()).logged(FATAL),
    )
    near_miss_machines = (
        linked(four(), 6, 6, 6, 6, links=18),
        four().gpu(1, nvlinks=[2] * 12),
        linked(Machine("A100"), 12),
        linked(four(), 12, 12, 0, 0, name="NVIDIA A100 80GB PCIe"),
        linked(four(), 12, 0, 0, 12, name="NVIDIA H100 NVL"),
        linked(four(), 0, 12, 0, 0).gpu(1, mig_mode=1),
        linked(four(), 2, 2, 1, 1, links=6, name=V100["model"]),  # half of a machine with eight
    )
    logs = (
        ERROR,
        FATAL,
        f"{xid(74, 'NVLink: error on link 2')}\n{ERROR}",
        nvlink_status(0, 0, 1, 0, **V100),
        nvlink_status(0, 12),
        nvlink_status(12, 12),
    )
    near_miss_logs = (
        nvlink_status(*[0] * 8),
        nvlink_status(0, 0).rpartition("Link 4")[0],
        nvlink_status(12, 12, model="NVIDIA GeForce RTX 3090"),
        nvlink_status(2, 2, 1, 1, **V100),
        xid(149, "NETIR_BER_EVENT Nonfatal XC0 i0 Link 03"),
    )

    def test_the_last_of_many_gpus_is_read(self):
        report = triage(nvlink_status(*[0] * 7, 2))
        assert report.device_field("health") == ["ok"] * 7 + ["nvlink-down"]
        assert "GPU 7 has 10 of the 12 links that others have up (down: 0, 1)" in report.text(
            self.rule
        )

    def test_a_link_that_is_down_is_a_warning_and_one_that_ended_a_job_an_error(self):
        assert self.machines[0].diagnose()["status"] == "warning"
        assert triage(f"{FATAL}\n{ERROR}").finding(self.rule)["severity"] == "error"
