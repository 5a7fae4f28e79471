from tests.rules.cases import Cases
from tests.support.files import with_script
from tests.support.logs import fixes_for

_WRAP = "model = nn.DataParallel(nn.Linear(2, 2), device_ids=[1, 0])"


class TestDataparallelPrimary(Cases):
    rule = "code.dataparallel-primary"
    machines = (with_script(_WRAP + ".cuda()"),)
    near_miss_machines = (with_script(_WRAP + ".cuda(1)"),)
    logs = (
        "RuntimeError: module must have its parameters and buffers on device cuda:1 "
        "(device_ids[0]) but found one of them on device: cuda:0",
    )
    near_miss_logs = (
        "UserWarning: the GPUs in device_ids differ in memory, "
        "and DataParallel gathers on device_ids[0].",
    )

    def test_the_fix_names_the_device_in_the_message(self):
        assert fixes_for(self.logs[0]) == ['move all of it there: model.to("cuda:1")']
