from tests.rules.cases import Cases
from tests.support.logs import IN_A_WORKER


class TestCudaFork(Cases):
    rule = "dataloader.cuda-fork"
    logs = (
        "Cannot re-initialize CUDA in forked subprocess.",
        "in _worker_loop\nCUDA error: initialization error",
    )
    near_miss_logs = ("CUDA error: initialization error",)
    beside_the_symptom = IN_A_WORKER
