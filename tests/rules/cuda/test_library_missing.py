from tests.machines import SITE, Machine
from tests.rules.cases import Cases
from tests.support.frameworks import CUDNN_9, Alone


class TestLibraryMissing(Cases):
    rule = "cuda.library-missing"
    machines = (
        Machine().import_fails("ImportError: libcublas.so.13: cannot open shared object file"),
        Machine().import_fails(
            f"ValueError: libcufft.so.*[0-9] not found in the system path [{SITE}]"
        ),
        Alone().jax().folder("/opt/cudnn", CUDNN_9),
    )
    near_miss_machines = (
        Machine().set("torch_libraries", missing=["libcublas.so.13"]),
        Alone().torch().tensorflow().folder("/opt/cudnn", CUDNN_9),
    )
    logs = (
        "Could not load library libcudnn_cnn_infer.so.8. Error: libnvrtc.so: cannot open "
        "shared object file",
    )
    near_miss_logs = (
        "Could not load dynamic library 'libnvinfer.so.7'; dlerror: libnvinfer.so.7: cannot "
        "open shared object file",
    )
