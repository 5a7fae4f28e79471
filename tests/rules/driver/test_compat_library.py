from tests.machines import SYSTEM, Machine
from tests.rules.cases import Cases
from tests.support.setups import COMPAT, docker


class TestCompatLibrary(Cases):
    rule = "driver.compat-library"
    machines = (
        Machine()
        .cuda_fails(803, f"{COMPAT}/libcuda.so.570.1")
        .on_loader_path(COMPAT, "libcuda.so.570.1"),
        docker().cuda_fails(804, f"{SYSTEM}/libcuda.so.590.1"),
    )
    near_miss_machines = (Machine().on_loader_path(COMPAT, "libcuda.so.590.1"),)
    logs = ("CUDA_ERROR_SYSTEM_DRIVER_MISMATCH\nLD_LIBRARY_PATH=/usr/local/cuda/compat",)
    near_miss_logs = ("LD_LIBRARY_PATH=/usr/local/cuda/compat",)
