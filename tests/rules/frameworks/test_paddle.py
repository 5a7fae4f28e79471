from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.frameworks import CUDA_11, CUDA_12, HEALTHY, Alone
from tests.support.logs import IDLE, OWN
from tests.support.setups import p800

OTHER_ARCH = (
    "The GPU architecture in your current machine is Pascal, which is not compatible with Paddle "
    "installation with arch: 70 75 80 86\n"
)


def p800_with(distribution, **stated):
    return p800().without_xmlir().without_torch().paddle(distribution, **stated)


class TestCpuBuild(Cases):
    rule = "paddle.cpu-build"
    machines = (p800_with("paddlepaddle"), Alone().paddle("paddlepaddle"))
    near_miss_machines = (
        p800().paddle("paddlepaddle"),
        Machine().without_gpu().paddle("paddlepaddle"),
        Alone().torch().paddle("paddlepaddle"),
    )
    logs = ("ValueError: Cannot use GPU because you have installed CPU version PaddlePaddle.",)
    near_miss_logs = ("paddlepaddle 3.0.0\nPaddlePaddle works well on 1 CPU.",)


class TestWrongVendor(Cases):
    rule = "paddle.wrong-vendor"
    machines = (
        p800_with("paddlepaddle_gpu", cuda="12.6"),
        p800_with("paddlepaddle_xpu", xpu_xre="4.31.0"),
    )
    near_miss_machines = (
        p800_with("paddlepaddle_xpu", xpu_xre="5.0.21.15"),
        p800_with("paddlepaddle_xpu", xpu_xre="5.13.0.0").cpu_torch(),
    )
    logs = ("RX 7900 XTX\npaddlepaddle-gpu 3.0.0\nlibcuda.so.1: cannot open shared object file",)
    near_miss_logs = ("RX 7900 XTX\npaddlepaddle 3.0.0\nPaddlePaddle works well on 1 CPU.",)


class TestWrongPython(Cases):
    rule = "paddle.wrong-python"
    machines = (Alone().gpu_paddle(python="39").libraries(),)
    near_miss_machines = (HEALTHY["paddle"],)


class TestDriverTooOld(Cases):
    rule = "paddle.driver-too-old"
    machines = (Alone(**CUDA_11).gpu_paddle().libraries(),)
    near_miss_machines = (Alone(**CUDA_12).gpu_paddle().libraries(),)
    logs = (
        "torch 2.3.0+cu118\nOSError: (External) CUDA error(35), CUDA driver version is "
        "insufficient for CUDA runtime version.\n  [Hint: 'cudaErrorInsufficientDriver'.]",
        "ExternalError:  Cuda error(35), CUDA driver version is insufficient for CUDA runtime.",
        "paddlepaddle-gpu 3.0.0\nCUDA driver version is insufficient for CUDA runtime version",
    )
    near_miss_logs = (IDLE + "Driver API Version: 12.2, Runtime API Version: 12.6\npaddle 3.0.0",)


class TestArchUnsupported(Cases):
    rule = "paddle.arch-unsupported"
    machines = (Alone("5090").gpu_paddle().libraries(),)
    near_miss_machines = (Alone("4090").gpu_paddle().libraries(),)
    logs = (
        "torch 2.3.0\nOSError: (External) CUDA error(209), no kernel image is available.",
        "RuntimeError: Mismatched GPU Architecture: it was compiled for 70 75 80 86",
        OTHER_ARCH,
    )
    near_miss_logs = (OTHER_ARCH + OWN,)
