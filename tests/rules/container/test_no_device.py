from tests.machines import child
from tests.rules.cases import Cases
from tests.support.logs import NO_GPU
from tests.support.setups import docker, p800


class TestNoDevice(Cases):
    rule = "container.no-device"
    machines = (
        docker().without_driver_libraries().set("nvidia_kernel", nodes=[]),
        docker().set("nvidia_kernel", nodes=[]).nvml_fails(9).cuda_fails(100),
        docker()
        .replace(libcuda=child(load_error="libcuda.so.1: cannot open"))
        .imports(cuda_available=False),
        docker().nodes(accessible=False).nvml_fails(999).cuda_fails(100),
        p800().set("host", container="docker").with_stack(nodes=[]),
    )
    near_miss_machines = (
        docker().env(NVIDIA_VISIBLE_DEVICES="void"),
        docker().without_gpu().env(NVIDIA_VISIBLE_DEVICES="all"),
    )
    logs = (
        'could not select device driver "" with capabilities: [[gpu]].',
        "Failed to initialize NVML: Unknown Error",
        "root@0123456789ab:/# python x.py\nRuntimeError: Found no NVIDIA driver on your system.",
        "docker run -it pytorch/pytorch\n" + NO_GPU,
    )
    near_miss_logs = ("docker run --gpus all -it pytorch/pytorch\n" + NO_GPU,)
