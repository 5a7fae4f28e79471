from tests.rules.cases import Cases
from tests.support.frameworks import CUDA_11, CUDA_12, HEALTHY, Alone
from tests.support.logs import IDLE

NO_LIBCUDA = (
    "W tensorflow/stream_executor/platform/default/dso_loader.cc:64] Could not load dynamic "
    "library 'libcuda.so.1'; dlerror: libcuda.so.1: cannot open shared object file"
)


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
    logs = (f"RX 7900 XTX\n{NO_LIBCUDA}",)
    near_miss_logs = (f"RX 7900 XTX\ntorch 2.3.0+rocm6.0\n{NO_LIBCUDA}",)


class TestDriverTooOld(Cases):
    rule = "tensorflow.driver-too-old"
    machines = (Alone(**CUDA_11).tensorflow().libraries(),)
    near_miss_machines = (Alone(**CUDA_12).tensorflow().libraries(),)
    logs = (
        "torch 2.3.0+cu118\ntensorflow.python.framework.errors_impl.InternalError: "
        "cudaGetDevice() failed. Status: CUDA driver version is insufficient",
        "E external/local_xla/xla/stream_executor/cuda/cuda_driver.cc:282] failed call to cuInit: "
        "CUDA_ERROR_INSUFFICIENT_DRIVER",
    )
    near_miss_logs = (IDLE + "tensorflow 2.20.0\nkernel version seems to match DSO: 535.183.1",)


class TestArchUnsupported(Cases):
    rule = "tensorflow.arch-unsupported"
    machines = (Alone("K80").tensorflow().libraries(),)
    near_miss_machines = (Alone("5090").tensorflow().libraries(),)
    logs = (
        "torch 2.3.0\nF tensorflow/core/kernels/random_op_gpu.h:232] Non-OK-status: Internal: "
        "no kernel image is available for execution on the device",
    )
    near_miss_logs = (
        "TensorFlow was not built with CUDA kernel binaries compatible with compute capability "
        "12.0. CUDA kernels will be jit-compiled from PTX.",
    )
