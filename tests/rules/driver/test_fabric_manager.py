from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.setups import with_card


class TestFabricManager(Cases):
    rule = "driver.fabric-manager"
    machines = (Machine().cuda_fails(802),)
    near_miss_machines = (with_card(Machine(), "0x10de", "0x068000"),)
