from tests.rules.cases import Cases
from tests.support.files import with_script
from tests.tickets.pasted import triage

TOO_MANY_RANKS = (
    "CUDA_VISIBLE_DEVICES=2,3 torchrun --nproc_per_node=4 train.py\n"
    "RuntimeError: CUDA error: invalid device ordinal"
)


class TestInvalidOrdinal(Cases):
    rule = "visibility.invalid-ordinal"
    machines = (with_script('x.to("cuda:2")'),)
    near_miss_machines = (with_script('x.to("cuda:1")'),)
    logs = (
        "RuntimeError: CUDA error: invalid device ordinal",
        "You requested gpu: [0, 1] But your machine only has: [0]",
        TOO_MANY_RANKS,
    )
    near_miss_logs = (
        "CUDA_VISIBLE_DEVICES=2,3 torchrun --nproc_per_node=2 train.py",
        "You requested gpu: [0] But your machine only has: []",  # There is no GPU at all.
    )

    def test_too_many_ranks_are_counted(self):
        assert "4 ranks are started on 2 visible GPUs" in triage(TOO_MANY_RANKS).text(self.rule)
