import pytest

from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import IDLE, NO_GPU, OWN
from tests.support.setups import p800
from tests.tickets.pasted import triage


class TestHidesAll(Cases):
    rule = "visibility.hides-all"
    machines = (
        *(Machine().mask(value) for value in ("", "-1", "2", '"0,1"', "0,0", "all", "GPU-ffff")),
        p800().env(CUDA_VISIBLE_DEVICES=""),
        p800().env(XPU_VISIBLE_DEVICES="6"),
    )
    near_miss_machines = (
        Machine().mask("1", 1),
        Machine().without_gpu().env(CUDA_VISIBLE_DEVICES=""),
    )
    logs = (
        'set CUDA_VISIBLE_DEVICES="0"\n' + NO_GPU,
        'os.environ["CUDA_VISIBLE_DEVICES"] = "2"\n' + IDLE,
        "CUDA_VISIBLE_DEVICES=0,0 python a.py\nNo CUDA GPUs are available",
    )
    near_miss_logs = (
        'export CUDA_VISIBLE_DEVICES="0"\n' + NO_GPU,
        "CUDA_VISIBLE_DEVICES=2 python a.py\n" + IDLE.partition("| Processes")[0],
        "CUDA_VISIBLE_DEVICES=-1 python a.py\n" + IDLE + OWN,
        "CUDA_VISIBLE_DEVICES=$GPU python a.py\n" + IDLE + NO_GPU,
    )
    beside_the_symptom = 'export CUDA_VISIBLE_DEVICES=""'

    @pytest.mark.parametrize(
        ("setting", "command"),
        [
            ("CUDA_VISIBLE_DEVICES=1,1", "export CUDA_VISIBLE_DEVICES=1"),
            ("CUDA_VISIBLE_DEVICES=3", "unset CUDA_VISIBLE_DEVICES"),
            ("SLURM_JOB_ID=7\nCUDA_VISIBLE_DEVICES=-1", None),
        ],
    )
    def test_the_first_fix_for_a_log(self, setting, command):
        assert triage(f"{setting}\n{NO_GPU}").command(self.rule) == command
