from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.setups import p800
from tests.tickets.pasted import triage

ONLY_TWO = "CUDA_VISIBLE_DEVICES=0,1,7,3\n>>> torch.cuda.device_count()\n2"


class TestTruncated(Cases):
    rule = "visibility.truncated"
    machines = (
        *(
            Machine().mask(value, 0)
            for value in ("0-1", "0，1", "0 1", "0;1", "0,7,1", "0,,1", "0.1")
        ),
        p800().env(XPU_VISIBLE_DEVICES="0-1"),
    )
    near_miss_machines = (
        Machine().mask("0,1,", 0, 1),
        Machine().mask("1, 0", 1, 0),
        Machine().mask("0,-1", 0),
        Machine().mask("1\r", 1),
    )
    logs = ("CUDA_VISIBLE_DEVICES=0-3", ONLY_TWO)
    near_miss_logs = ("CUDA_VISIBLE_DEVICES=0,1,2,3 python",)
    beside_the_symptom = "CUDA_VISIBLE_DEVICES=0-3"

    def test_a_list_is_cut_where_the_count_in_a_log_shows_it_to_end(self):
        assert triage(ONLY_TWO).command(self.rule) == "export CUDA_VISIBLE_DEVICES=0,1"

    def test_no_mask_is_made_up_for_a_slurm_job(self):
        assert triage("SLURM_JOB_ID=7\nCUDA_VISIBLE_DEVICES=0-3").command(self.rule) is None
