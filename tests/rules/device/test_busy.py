from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.health import four


def gate(machine=None):
    return (machine or Machine()).set("request", expect_idle=True, hardware=True)


def with_a_job(machine):
    return machine.uses(9000, (50, 9000), gpu=1).holder(50, nodes=["/dev/nvidia1"])


class TestBusy(Cases):
    rule = "device.busy"
    machines = (
        with_a_job(gate()),
        gate().uses(9000).orphan(61),
        gate().uses(9000),
        gate().uses(9000, (50, None)).set("host", wsl=True),
    )
    near_miss_machines = (
        gate(),
        with_a_job(Machine()),
        with_a_job(gate()).mask("0", 0),
        gate().uses(4).gpu(0, graphics=[[70, 4 << 20]]).holder(70, name="Xorg"),
        gate().uses(30, (80, 30)).holder(80, name="nvidia-cuda-mps", service="MPS"),
    )

    def test_it_names_the_owner(self):
        finding = with_a_job(gate()).diagnose().finding(self.rule)
        assert "GPU 1 " in finding["summary"] and "pid 50 (python) of bob" in finding["summary"]
        assert finding["pids"] == [50]

    def test_it_names_a_leftover_that_the_driver_does_not_list(self):
        assert gate().uses(9000).orphan(61).diagnose().finding(self.rule)["pids"] == [61]

    def test_the_other_cards_are_healthy_ones(self):
        report = with_a_job(gate(four())).gpu(2, ecc_volatile=1).diagnose()
        assert report.command(self.rule) == "export CUDA_VISIBLE_DEVICES=0,3"

    def test_a_card_whose_memory_cannot_be_read_has_not_passed(self):
        assert gate().gpu(0, memory=None).diagnose().outcome(self.rule) == "undetermined"
