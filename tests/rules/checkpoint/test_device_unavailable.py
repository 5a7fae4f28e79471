from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.files import no_gpu, saved


class TestDeviceUnavailable(Cases):
    rule = "checkpoint.device-unavailable"
    machines = (
        saved(devices=[["cuda:2", 8]]),
        saved(no_gpu(), devices=[["cuda:0", 8]]),
        saved(devices=[["npu:0", 8]]),
        saved(Machine().mask("1", 1), devices=[["cuda:1", 8]]),
        saved(Machine().uses(78_000), devices=[["cuda:0", 4 << 30]]),
        saved(Machine().uses(79 * 1024 - 52), devices=[["cuda:0", 8]]),  # no room for a context
    )
    near_miss_machines = (
        saved(devices=[["cuda:1", 4 << 30]]),
        saved(Machine().uses(78_000), devices=[["cuda:0", 1 << 20]]),
        saved(Machine().kunlunxin(), devices=[["cuda:0", 8]]),
        saved(no_gpu()),
    )
    logs = (
        'File "torch/serialization.py", line 9, in _cuda_deserialize\nCUDA error: out of memory',
    )
    near_miss_logs = (
        'File "torch/serialization.py", line 9, in default_restore_location\nKeyboardInterrupt',
        'state = torch.load(path, map_location="cpu")\nRestored 214 tensors to cuda:0.',
    )
