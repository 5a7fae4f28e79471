from tests.rules.cases import Cases
from tests.support.files import with_script

_MASK = 'os.environ["CUDA_VISIBLE_DEVICES"] = "1"\n'


class TestMaskSetLate(Cases):
    rule = "code.mask-set-late"
    machines = (with_script("torch.cuda.is_available()\n" + _MASK),)
    near_miss_machines = (with_script(_MASK + "torch.cuda.is_available()"),)
    logs = ('torch.cuda.is_available()\nos.environ["CUDA_VISIBLE_DEVICES"] = "1"',)
    near_miss_logs = (
        "import torch\n" + _MASK,
        "# torch.cuda.is_available()\n" + _MASK,
        _MASK + "model.cuda()",
    )
