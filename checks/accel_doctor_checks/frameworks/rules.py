"""The same five rules for each framework, so that `--ignore tensorflow` silences one of them."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from accel_doctor.api import Rule
from accel_doctor.knowledge.frameworks import TITLES

_LIBRARY_RULES = ("cuda.library-missing", "cudnn.missing", "cudnn.version-mismatch")


class Rules(NamedTuple):
    wrong_python: Rule
    cpu_build: Rule
    wrong_vendor: Rule
    driver_too_old: Rule
    arch_unsupported: Rule


def _rules(
    name: str, *, no_gpu: str, old_driver: str, no_kernel: str, cpu_cause: str, sources: str
) -> Rules:
    """`no_gpu`, `old_driver` and `no_kernel` are the symptoms, in this framework's own words."""
    title = TITLES[name]
    rule = partial(
        Rule,
        ignore_when=f"You do not use {title} there. Beside a framework that does, it is no error.",
        sources=sources,
    )
    return Rules(
        rule(
            f"{name}.wrong-python",
            f"{title} was built for another Python",
            symptom="The import fails in a compiled module.",
            cause="The environment's Python was replaced, or PYTHONPATH names another one's "
            "packages.",
            fix="Install it again with this Python.",
            explains=_LIBRARY_RULES,
        ),
        rule(
            f"{name}.cpu-build",
            f"{title} has no accelerator support, on a machine with one",
            symptom=no_gpu,
            cause=cpu_cause,
            fix="Install the build for this accelerator.",
        ),
        rule(
            f"{name}.wrong-vendor",
            f"{title} was built for other hardware",
            symptom=no_gpu,
            cause="Each vendor, and each generation of Kunlunxin cards, has a build of its own.",
            fix="Install the build for this accelerator.",
        ),
        rule(
            f"{name}.driver-too-old",
            f"The driver is too old for this build of {title}",
            symptom=f'"{old_driver}", or training falls back to the CPU.',
            cause="A build needs a driver of its own CUDA major or later.",
            fix="Install a build for the driver's CUDA major, or upgrade the driver.",
            explains=(*_LIBRARY_RULES, "driver.init-failed", "checkpoint.device-unavailable"),
        ),
        rule(
            f"{name}.arch-unsupported",
            f"{title} has no kernels for this GPU",
            symptom=f'"{no_kernel}", or the GPU is ignored.',
            cause="The GPU is older than any that the build serves, or too new for its compiled "
            "code.",
            fix="Install a build that has code for this GPU.",
        ),
    )


RULES = {
    "paddle": _rules(
        "paddle",
        no_gpu="paddle.utils.run_check() uses the CPU, or fails on its first operator.",
        old_driver="(External) CUDA error(35), CUDA driver version is insufficient",
        no_kernel="(External) CUDA error(209), no kernel image is available",
        cpu_cause="The distribution named paddlepaddle is the CPU build.",
        sources="paddle/version/__init__.py of the install; Paddle's install guides.",
    ),
    "tensorflow": _rules(
        "tensorflow",
        no_gpu="tf.config.list_physical_devices('GPU') is empty.",
        old_driver="cudaGetDevice() failed. Status: CUDA driver version is insufficient",
        no_kernel="GpuLaunchKernel(…) status: Internal: no kernel image is available",
        cpu_cause="tensorflow-cpu is installed. On Windows every release after 2.10 is a CPU "
        "build.",
        sources="tensorflow/python/platform/build_info.py of the install.",
    ),
    "jax": _rules(
        "jax",
        no_gpu="jax.devices() lists only the CPU.",
        old_driver="XlaRuntimeError: … CUDA driver version is insufficient",
        no_kernel="XlaRuntimeError: … no kernel image is available",
        cpu_cause="Plain `pip install jax` brings no GPU plugin, and Windows has none.",
        sources="The metadata of jaxlib and its plugins; JAX's install guide.",
    ),
}
PLUGIN_MISMATCH = Rule(
    "jax.plugin-mismatch",
    "JAX's GPU plugin belongs to another jaxlib",
    symptom='"is not compatible with the installed jaxlib version", or a crash.',
    cause="jax was upgraded without its extra, which left the old plugin behind.",
    fix="Install jax again with its extra, as in jax[cuda12].",
    ignore_when="You do not use JAX on the GPU.",
    sources="The metadata of jaxlib and its plugins.",
    explains=("jax.cpu-build",),
)
