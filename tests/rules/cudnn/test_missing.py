from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.frameworks import CUDNN_8_DLLS, CUDNN_9, TOOLKIT, Alone


class TestMissing(Cases):
    rule = "cudnn.missing"
    machines = (
        Machine().import_fails("ImportError: libcudnn.so.9: cannot open shared object file"),
        Machine().set("torch_libraries", missing=["libcudnn_ops.so.9"]),
        Alone().tensorflow().libraries(names=[]),
        Alone().jax().libraries(names=CUDNN_9[:3]),
        Alone().old_tensorflow_on_windows(CUDNN_8_DLLS[:1]),
    )
    near_miss_machines = (
        Machine().without_gpu().cpu_torch(),
        Alone().old_tensorflow_on_windows(CUDNN_8_DLLS),
        Alone().torch().windows().folder(TOOLKIT, CUDNN_8_DLLS[:1]),
    )
    logs = ("Could not locate cudnn_ops64_9.dll.",)
    near_miss_logs = (
        "Successfully opened dynamic library libcudnn.so.8",
        "Could not load dynamic library 'libcudnn.so.8'; dlerror: libcudnn.so.8: cannot open "
        "shared object file\nCUDA available: True",
    )
