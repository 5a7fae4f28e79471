from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.frameworks import CUDA_11, CUDA_12, HEALTHY, Alone
from tests.support.setups import p800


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


class TestWrongPython(Cases):
    rule = "paddle.wrong-python"
    machines = (Alone().gpu_paddle(python="39").libraries(),)
    near_miss_machines = (HEALTHY["paddle"],)


class TestDriverTooOld(Cases):
    rule = "paddle.driver-too-old"
    machines = (Alone(**CUDA_11).gpu_paddle().libraries(),)
    near_miss_machines = (Alone(**CUDA_12).gpu_paddle().libraries(),)


class TestArchUnsupported(Cases):
    rule = "paddle.arch-unsupported"
    machines = (Alone("5090").gpu_paddle().libraries(),)
    near_miss_machines = (Alone("4090").gpu_paddle().libraries(),)
