from tests.machines import Machine, child
from tests.rules.cases import Cases
from tests.support.logs import NO_GPU
from tests.support.setups import STUBS
from tests.tickets.pasted import triage

STUB_NVML = (
    "You should always run with libnvidia-ml.so that is installed with your\n"
    "NVIDIA Display Driver.\n"
)


class TestStubLibrary(Cases):
    rule = "driver.stub-library"
    machines = (
        Machine().cuda_fails(34, f"{STUBS}/libcuda.so").on_loader_path(STUBS, "libcuda.so"),
        Machine().nvml_fails(9, f"{STUBS}/libnvidia-ml.so").cuda_fails(34, f"{STUBS}/libcuda.so"),
        Machine().nvml_fails(9, f"{STUBS}/libnvidia-ml.so"),
    )
    near_miss_machines = (
        # The folder holds libcuda.so, and only libcuda.so.1 is loaded.
        Machine().env(LD_LIBRARY_PATH=STUBS),
        Machine().without_gpu().replace(libcuda=child(init=34, libraries=[f"{STUBS}/libcuda.so"])),
    )
    logs = (
        NO_GPU + "LD_LIBRARY_PATH=/usr/local/cuda/lib64/stubs",
        "CUDA driver is a stub library",
        STUB_NVML + "Failed to initialize NVML: Driver Not Loaded",
    )
    near_miss_logs = ("LD_LIBRARY_PATH=/usr/local/cuda/lib64/stubs",)

    def test_a_stub_of_nvml_alone_is_a_warning_while_cuda_works(self):
        live = Machine().nvml_fails(9, f"{STUBS}/libnvidia-ml.so").diagnose()
        assert live["status"] == triage(STUB_NVML + "CUDA available: True")["status"] == "warning"

    def test_a_path_that_refers_to_a_variable_is_not_written_back(self):
        error = "CUDA driver is a stub library\n"
        plain = triage(f"{error}export LD_LIBRARY_PATH={STUBS}:/opt/mpi/lib")
        assert plain.command() == "export LD_LIBRARY_PATH=/opt/mpi/lib"
        assert triage(f"{error}export LD_LIBRARY_PATH={STUBS}:$LD_LIBRARY_PATH").command() is None
