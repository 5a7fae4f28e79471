from tests.rules.cases import Cases
from tests.support.files import with_script


class TestDeviceMismatch(Cases):
    rule = "code.device-mismatch"
    machines = (with_script("torch.ones(2).cuda() + torch.ones(2)"),)
    near_miss_machines = (with_script("torch.ones(2).cuda() + torch.tensor(2.0)"),)
    logs = ("Expected object of backend CUDA but got backend CPU for argument #2",)
    near_miss_logs = (
        "Input type (torch.cuda.HalfTensor) and weight type (torch.cuda.FloatTensor) should "
        "be the same",
    )
