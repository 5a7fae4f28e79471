from tests.rules.cases import Cases
from tests.support.setups import p800


class TestConflict(Cases):
    rule = "visibility.conflict"
    machines = (p800().env(XPU_VISIBLE_DEVICES="0", CUDA_VISIBLE_DEVICES="1"),)
    near_miss_machines = (p800().env(XPU_VISIBLE_DEVICES="1, 0", CUDA_VISIBLE_DEVICES="1,0"),)
