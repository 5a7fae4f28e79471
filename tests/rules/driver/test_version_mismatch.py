from tests.machines import Machine
from tests.rules.cases import Cases


class TestVersionMismatch(Cases):
    rule = "driver.version-mismatch"
    machines = (
        Machine().nvml_fails(18).cuda_fails(803),
        Machine().nvml_fails(18).cuda_fails(804),
        Machine().cuda_fails(803),
    )
    near_miss_machines = (Machine().set("nvidia_kernel", module_version="535.183.01"),)
    logs = (
        "Error 803: system has unsupported display driver / cuda driver combination",
        "Error 804: forward compatibility was attempted on non supported HW\nFailed to "
        "initialize NVML: Driver/library version mismatch",
    )
    near_miss_logs = (
        "NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.183.01\nNVML library version: 535.183",
    )
