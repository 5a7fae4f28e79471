from tests.machines import Machine, child
from tests.rules.cases import Cases
from tests.support.setups import JITLINK, UNDEFINED


class TestImportFailed(Cases):
    rule = "torch.import-failed"
    machines = (
        Machine().import_fails("ModuleNotFoundError: No module named 'sympy'"),
        Machine().replace(torch_import=child("crashed", "killed by SIGSEGV", "import torch")),
        Machine().offers(JITLINK).import_fails(UNDEFINED).replace(torch_clean_import=child()),
    )
    near_miss_machines = (
        Machine().replace(torch_import=child("timeout", "no answer", "import torch")),
    )
    logs = (
        '[WinError 126] Error loading "C:\\e\\torch\\lib\\fbgemm.dll" or one of its dependencies.',
    )
