from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import OWN
from tests.support.setups import docker, p800, with_card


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
    logs = ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.",)
    near_miss_logs = ("dlerror: libcuda.so.1: cannot open shared object file\n" + OWN,)
