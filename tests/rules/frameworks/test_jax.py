from tests.rules.cases import Cases
from tests.support.frameworks import CUDA_12, HEALTHY, Alone


class TestWrongPython(Cases):
    rule = "jax.wrong-python"
    machines = (Alone().jax(python="312").libraries(),)
    near_miss_machines = (HEALTHY["jax"],)


class TestCpuBuild(Cases):
    rule = "jax.cpu-build"
    machines = (Alone().jax(None),)
    near_miss_machines = (Alone().jax(None).env(JAX_PLATFORMS="cpu"), Alone().torch().jax(None))


class TestWrongVendor(Cases):
    rule = "jax.wrong-vendor"
    machines = (Alone().jax("rocm7"),)
    near_miss_machines = (Alone().amd().jax("rocm7"),)


class TestDriverTooOld(Cases):
    rule = "jax.driver-too-old"
    machines = (Alone(**CUDA_12).jax("cuda13").libraries(13),)
    near_miss_machines = (Alone(**CUDA_12).jax().libraries(),)


class TestArchUnsupported(Cases):
    rule = "jax.arch-unsupported"
    machines = (Alone("V100").jax("cuda13").libraries(13),)
    near_miss_machines = (Alone("V100").jax().libraries(),)


class TestPluginMismatch(Cases):
    rule = "jax.plugin-mismatch"
    machines = (Alone().jax(plugin_version="0.6.2").libraries(),)
    near_miss_machines = (HEALTHY["jax"],)
