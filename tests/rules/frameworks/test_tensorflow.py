from tests.rules.cases import Cases
from tests.support.frameworks import CUDA_11, CUDA_12, HEALTHY, Alone


class TestWrongPython(Cases):
    rule = "tensorflow.wrong-python"
    machines = (Alone().tensorflow(python="310").libraries(),)
    near_miss_machines = (HEALTHY["tensorflow"],)


class TestCpuBuild(Cases):
    rule = "tensorflow.cpu-build"
    machines = (
        Alone().tensorflow("cpu"),
        Alone().windows().tensorflow("cpu"),
        Alone().amd().tensorflow("cpu"),
    )
    near_miss_machines = (
        Alone().without_gpu().tensorflow("cpu"),
        Alone().torch().tensorflow("cpu"),
    )


class TestWrongVendor(Cases):
    rule = "tensorflow.wrong-vendor"
    machines = (Alone().tensorflow("rocm"), Alone().amd().tensorflow())
    near_miss_machines = (Alone().amd().tensorflow("rocm"), Alone().without_gpu().tensorflow())


class TestDriverTooOld(Cases):
    rule = "tensorflow.driver-too-old"
    machines = (Alone(**CUDA_11).tensorflow().libraries(),)
    near_miss_machines = (Alone(**CUDA_12).tensorflow().libraries(),)


class TestArchUnsupported(Cases):
    rule = "tensorflow.arch-unsupported"
    machines = (Alone("K80").tensorflow().libraries(),)
    near_miss_machines = (Alone("5090").tensorflow().libraries(),)
