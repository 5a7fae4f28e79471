from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import IDLE, new_oom
from tests.tickets.pasted import triage


class TestPreallocated(Cases):
    rule = "memory.preallocated"
    machines = (
        Machine().uses(62000, (60, 62000)).holder(60, framework="jax"),
        Machine().uses(62000, (60, 62000)).holder(60, framework="tensorflow"),
    )
    near_miss_machines = (
        Machine().uses(9000, (60, 9000)).holder(60, framework="jax"),
        Machine().uses(62000, (60, 62000)).holder(60),
    )
    logs = (
        "tensorflow/cuda_dnn.cc] Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR",
        "import jax\n" + new_oom(1, 0.1, 23.8, 4, 0.1),
    )
    near_miss_logs = ("import tensorflow\n" + IDLE,)

    def test_the_cause_comes_first_and_alone(self, firing):
        # On a machine it is only info, since the job may have the card to itself.
        self.severity = "info" if isinstance(firing, Machine) else None
        super().test_the_cause_comes_first_and_alone(firing)

    def test_a_near_miss_is_quiet(self, near_miss):
        super().test_a_near_miss_is_quiet(near_miss)
        assert self.rule not in near_miss.diagnose().ids

    def test_a_log_names_the_share_that_a_live_run_names(self):
        assert "JAX takes 75%" in triage(self.logs[1]).text(self.rule)
