import pytest

from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import OWN
from tests.support.setups import docker, p800, with_card
from tests.tickets.pasted import triage

NO_NVIDIA_MODULE = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."
NO_AMD_MODULE = "ROCk module is NOT loaded, possibly no GPU devices"


class TestNotLoaded(Cases):
    rule = "driver.not-loaded"
    machines = (
        Machine().without_module().without_driver_libraries(),
        Machine().without_module().nvml_fails(9).cuda_fails(100),
        docker().without_module().without_driver_libraries(),
        Machine().without_driver_libraries(),
        with_card(
            p800().set("pci", devices=[]).with_stack(module_loaded=False, nodes=[], runs={}),
            "0x1d22",
            device="0x3684",
        ),
    )
    near_miss_machines = (
        with_card(Machine().without_gpu(), "0x10de", driver="vfio-pci"),
        with_card(Machine().without_gpu(), "0x10de", device_class="0x068000"),
        Machine().without_module().set("pci", devices=[]).nvml_fails(9).cuda_fails(100),
        Machine().without_module().set("host", kernel_version="5.15-microsoft-standard-WSL2"),
        p800(),
        with_card(Machine().without_gpu(), "0x1d22", device="0x1380"),
    )
    logs = (NO_NVIDIA_MODULE, NO_AMD_MODULE)
    near_miss_logs = ("dlerror: libcuda.so.1: cannot open shared object file\n" + OWN,)

    @pytest.mark.parametrize("system", [{"wsl": True}, {"system": "windows"}])
    def test_a_driver_that_refuses_access_is_not_called_absent(self, system):
        refused = Machine().set("host", **system).nvml_fails(4).cuda_fails(100)
        assert refused.diagnose().problems == ["device.permission"]
        isolated = docker().set("host", **system).set("nvidia_kernel", nodes=[])
        assert isolated.nvml_fails(9).cuda_fails(100).diagnose().problems == ["container.no-device"]

    def test_a_missing_library_is_an_error_only_when_it_was_raised(self):
        missing = "libcuda.so.1: cannot open shared object file"
        assert triage(f"ImportError: {missing}")["status"] == "error"
        assert triage(f"Could not load dynamic library; dlerror: {missing}")["status"] == "warning"

    def test_each_vendor_gets_its_own_module(self):
        assert triage(NO_NVIDIA_MODULE).command() == "sudo modprobe nvidia"
        assert triage(NO_AMD_MODULE).command() == "sudo modprobe amdgpu"

    def test_no_module_is_loaded_under_wsl(self):
        assert triage(f"On WSL2:\n{NO_NVIDIA_MODULE}").command() is None
