from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.frameworks import CUDNN_9, Alone
from tests.support.logs import OWN
from tests.support.setups import cu126


class TestVersionMismatch(Cases):
    rule = "cudnn.version-mismatch"
    machines = (
        Machine().imports(cudnn_runtime_version=[9, 1, 0]),
        Machine().imports(cudnn_runtime_version=[10, 30, 0]),
        cu126(Machine("V100")).imports(cudnn_runtime_version=[9, 24, 0]),
        Alone().jax().libraries(cudnn=(9, 1)),
        Alone().tensorflow().libraries(cudnn=(8, 9), names=["libcudnn.so.8"]),
        Alone().gpu_paddle().libraries(cudnn=(9, 1)),
    )
    near_miss_machines = (
        Machine().imports(cudnn_runtime_version=[9, 25, 0]),
        Alone().jax().libraries().folder("/usr/lib", CUDNN_9, (9, 1)),
    )
    logs = ("Loaded runtime CuDNN library: 8.0.5 but source was compiled with: 8.1.0.",)
    near_miss_logs = (
        "cuda_dnn.cc:529] Loaded cuDNN version 90300",
        "The installed Paddle is compiled with CUDNN 8.9, but CUDNN version in your machine is "
        f"8.6, which may cause serious incompatible bug.\n{OWN}",
    )
