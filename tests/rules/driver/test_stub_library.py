from tests.machines import Machine, child
from tests.rules.cases import Cases
from tests.support.logs import NO_GPU
from tests.support.setups import STUBS


class TestStubLibrary(Cases):
    rule = "driver.stub-library"
    machines = (
        Machine().cuda_fails(34, f"{STUBS}/libcuda.so").on_loader_path(STUBS, "libcuda.so"),
        Machine().nvml_fails(9, f"{STUBS}/libnvidia-ml.so").cuda_fails(34, f"{STUBS}/libcuda.so"),
        Machine().nvml_fails(9, f"{STUBS}/libnvidia-ml.so"),
    )
    near_miss_machines = (
        Machine().env(
            LD_LIBRARY_PATH=STUBS
        ),  # it holds libcuda.so, and only libcuda.so.1 is loaded
        Machine().without_gpu().replace(libcuda=child(init=34, libraries=[f"{STUBS}/libcuda.so"])),
    )
    logs = (NO_GPU + "LD_LIBRARY_PATH=/usr/local/cuda/lib64/stubs", "CUDA driver is a stub library")
    near_miss_logs = ("LD_LIBRARY_PATH=/usr/local/cuda/lib64/stubs",)
