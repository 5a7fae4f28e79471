from tests.rules.cases import Cases
from tests.support.files import with_script

_WRAP = "model = nn.DataParallel(nn.Linear(2, 2), device_ids=[1, 0])"


class TestDataparallelPrimary(Cases):
    rule = "code.dataparallel-primary"
    machines = (with_script(_WRAP + ".cuda()"),)
    near_miss_machines = (with_script(_WRAP + ".cuda(1)"),)
