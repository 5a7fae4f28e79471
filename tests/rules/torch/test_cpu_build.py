from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.frameworks import Alone
from tests.support.logs import IDLE, NO_GPU, OWN
from tests.support.setups import p800
from tests.tickets.pasted import triage


class TestCpuBuild(Cases):
    rule = "torch.cpu-build"
    machines = (
        Machine().cpu_torch(),
        Machine().cpu_torch("2.5.1"),
        p800().without_xmlir().cpu_torch(),
    )
    near_miss_machines = (
        Machine().without_gpu().cpu_torch(),
        Machine().torch("2.14.1"),
        Alone().jax().libraries().cpu_torch(),
    )
    logs = (
        NO_GPU + "torch 2.3.0+cpu",
        NO_GPU + "C:\\work> pip list\ntorch 2.3.0\n",
        NO_GPU + "pytorch 2.1.0 py3.10_cpu_0 pytorch\n",
        IDLE + "torch==2.3.0+cpu",
    )
    near_miss_logs = (
        "torch 2.3.0+cpu",
        IDLE + "torch==2.3.0+cpu\n" + OWN,
        NO_GPU + "torch 2.3.0 on macOS",
    )


def test_a_listed_cuda_build_is_not_said_to_lack_cuda():
    (finding,) = triage("torch 2.3.0+cu121\nTorch not compiled with CUDA enabled")["findings"]
    assert finding["summary"] == "The installed torch was built without GPU support."
