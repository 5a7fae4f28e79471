import pytest

from tests.rules.cases import Cases
from tests.support.frameworks import CUDA_12, HEALTHY, Alone
from tests.support.logs import IDLE, OWN, SITE
from tests.tickets.pasted import triage

NO_PLUGIN = (
    "An NVIDIA GPU may be present on this machine, but a CUDA-enabled jaxlib is not installed. "
    "Falling back to cpu.\n"
)
OTHER_PLUGIN = (
    "RuntimeWarning: JAX plugin jax_cuda12_plugin version 0.6.2 is installed, but it is not "
    "compatible with the installed jaxlib version 0.7.2, so it will not be used.\n"
)


class TestWrongPython(Cases):
    rule = "jax.wrong-python"
    machines = (Alone().jax(python="312").libraries(),)
    near_miss_machines = (HEALTHY["jax"],)


class TestCpuBuild(Cases):
    rule = "jax.cpu-build"
    machines = (Alone().jax(None),)
    near_miss_machines = (Alone().jax(None).env(JAX_PLATFORMS="cpu"), Alone().torch().jax(None))
    logs = (NO_PLUGIN, f"torch 2.3.0+cpu\n{NO_PLUGIN}")
    near_miss_logs = ("Unable to initialize backend 'tpu': INTERNAL: Failed to open libtpu.so",)


class TestWrongVendor(Cases):
    rule = "jax.wrong-vendor"
    machines = (Alone().jax("rocm7"),)
    near_miss_machines = (Alone().amd().jax("rocm7"),)
    logs = ("RX 7900 XTX\njaxlib/cuda/versions.cc: libcuda.so.1: cannot open shared object file",)
    near_miss_logs = ("RX 7900 XTX\njax 0.7.2\nUnable to initialize backend 'tpu'",)


class TestDriverTooOld(Cases):
    rule = "jax.driver-too-old"
    machines = (Alone(**CUDA_12).jax("cuda13").libraries(13),)
    near_miss_machines = (Alone(**CUDA_12).jax().libraries(),)
    logs = (
        "torch 2.3.0+cu118\njaxlib.xla_extension.XlaRuntimeError: UNIMPLEMENTED: "
        "StreamBeginCaptureToGraph is not implemented for CUDA below version 12.3.",
        "E external/org_tensorflow/tensorflow/stream_executor/cuda/cuda_driver.cc:271] "
        "the provided PTX was compiled with an unsupported toolchain",
    )
    near_miss_logs = (
        "The NVIDIA driver's CUDA version is 12.2 which is older than the ptxas CUDA version "
        "(12.6.20). XLA is disabling parallel compilation.",
    )


class TestArchUnsupported(Cases):
    rule = "jax.arch-unsupported"
    machines = (Alone("V100").jax("cuda13").libraries(13),)
    near_miss_machines = (Alone("V100").jax().libraries(),)
    logs = (
        f'torch 2.3.0\n  File "{SITE}/jax/_src/dispatch.py", line 8, in run\n    return op()\n'
        "RuntimeError: Unknown: no kernel image is available for execution on the device",
    )
    near_miss_logs = (IDLE + "jax 0.7.2\nXlaRuntimeError: INVALID_ARGUMENT: shapes do not match",)


class TestPluginMismatch(Cases):
    rule = "jax.plugin-mismatch"
    machines = (Alone().jax(plugin_version="0.6.2").libraries(),)
    near_miss_machines = (HEALTHY["jax"],)
    logs = (OTHER_PLUGIN, OTHER_PLUGIN + NO_PLUGIN)
    near_miss_logs = ("jax 0.7.2\njaxlib 0.7.2\njax-cuda12-plugin 0.7.2", OTHER_PLUGIN + OWN)


def test_the_plugin_is_installed_at_the_version_that_the_log_names():
    assert triage(OTHER_PLUGIN).command() == "python -m pip install jax-cuda12-plugin==0.7.2"


@pytest.mark.parametrize("system", ["Jetson Orin", "Windows 11"])
def test_a_log_gets_no_pip_command_where_the_index_has_no_plugin(system):
    report = triage(f"{system}\n{NO_PLUGIN}")
    assert (report.ids, report.command()) == (["jax.cpu-build"], None)
