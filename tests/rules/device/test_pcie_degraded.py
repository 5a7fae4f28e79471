from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.health import BUSY, four, query


def each(machine, **fields):
    for number in machine.gpus:
        machine.gpu(number, **fields)
    return machine


class TestPcieDegraded(Cases):
    rule = "device.pcie-degraded"
    machines = (
        four().gpu(2, **BUSY, pcie_width=8),
        each(four(), **BUSY).gpu(2, pcie_generation=2),
        Machine().gpu(1, **BUSY, pcie_width=4),
        four("4090").gpu(2, **BUSY, pcie_width=8),
        Machine("4090").gpu(0, **BUSY, pcie_width=1),
    )
    near_miss_machines = (
        four().gpu(2, pcie_generation=1, pcie_width=2),
        four().gpu(2, pcie_width=8),
        each(four("T4"), **BUSY, pcie_width=8),
        each(four(), **BUSY, pcie_generation=3),
        each(four(), pcie_generation=1).gpu(0, **BUSY, pcie_generation=4),
        four().gpu(2, **BUSY, pcie_width=8, pcie_max_width=8),
        each(four(), **BUSY).gpu(1, pcie_width=8).gpu(3, pcie_width=8),
        each(Machine("4090", "4090"), **BUSY).gpu(1, pcie_width=4),
        each(Machine("A100", "T4"), **BUSY).gpu(1, pcie_width=8),
        Machine("A100").gpu(0, **BUSY, pcie_width=1, name="NVIDIA GH200 480GB"),
    )
    logs = (
        query({"Link Width/Current": "8x"}, count=4, on=2),
        query({"Link Width/Current": "1x"}) + query(),
        query({"current_link_gen": 3}, count=4, on=2, layout="query-v13.xml"),
    )
    near_miss_logs = (
        query({"Link Width/Current": "8x"}),
        query({"Link Width/Current": "1x", "Utilization/GPU": "0 %"}) + query(),
        query({"PCIe Generation/Current": 1, "Utilization/GPU": "0 %"}, count=4),
    )

    def test_it_names_the_card_and_what_the_others_have(self):
        report = self.machines[0].diagnose()
        assert "GPU 2 has a link of x8, and others of its model have x16" in report.text(self.rule)
        assert report.device_field("health") == ["ok", "ok", "pcie-degraded", "ok"]

    def test_a_narrow_link_that_is_idle_at_its_full_generation_is_info(self):
        assert self.rule in four().gpu(2, pcie_width=8).diagnose().ids
        assert self.rule not in four().gpu(2, pcie_width=8, pcie_generation=1).diagnose().ids
