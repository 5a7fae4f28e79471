from tests.machines import child
from tests.rules.cases import Cases
from tests.support.logs import NO_GPU
from tests.support.setups import docker, p800
from tests.tickets.pasted import triage

NO_KFD = "Unable to open /dev/kfd read-write: No such file or directory"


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
        NO_KFD,
    )
    near_miss_logs = ("docker run --gpus all -it pytorch/pytorch\n" + NO_GPU,)

    def test_an_amd_container_is_given_its_nodes_and_not_nvidias_option(self):
        command = "docker run --device=/dev/dri --device=/dev/kfd --group-add=video IMAGE"
        assert triage(NO_KFD).command() == command

    def test_lost_access_has_the_same_fixes_on_a_machine_and_in_a_log(self):
        live = docker().nodes(accessible=False).nvml_fails(999).cuda_fails(100).diagnose()
        pasted = triage("Failed to initialize NVML: Unknown Error")
        assert pasted.finding(self.rule)["fixes"] == live.finding(self.rule)["fixes"]
