from tests.rules.cases import Cases


class TestDeviceAssert(Cases):
    rule = "code.device-assert"
    logs = ("CUDA error: device-side assert triggered",)
    near_miss_logs = ("Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.",)
