from tests.rules.cases import Cases
from tests.support.logs import IDLE, new_oom


class TestPreallocated(Cases):
    rule = "memory.preallocated"
    logs = (
        "tensorflow/cuda_dnn.cc] Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR",
        "import jax\n" + new_oom(1, 0.1, 23.8, 4, 0.1),
    )
    near_miss_logs = ("import tensorflow\n" + IDLE,)
