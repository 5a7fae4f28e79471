"""CUDA's own messages are the same in every framework, so their surroundings decide."""

import pytest

from tests.support.logs import SITE
from tests.tickets.pasted import triage

MESSAGES = {
    "driver-too-old": "CUDA driver version is insufficient for CUDA runtime version",
    "arch-unsupported": "no kernel image is available for execution on the device",
}
TENSORBOARD = "I tensorflow/core/platform/cpu_feature_guard.cc:210] This TensorFlow binary is fast."


def frame(package, site=SITE):
    return f'  File "{site}/{package}/ops.py", line 7, in run\n    return op()\n'


@pytest.mark.parametrize("rule", MESSAGES)
@pytest.mark.parametrize(
    ("before", "framework"),
    [
        ("", "torch"),
        ("torch 2.3.0\npaddlepaddle-gpu 3.0.0\n", "torch"),
        ("import paddle\n", "paddle"),
        ("torch 2.3.0\nOSError: (External) CUDA error(0), ", "paddle"),
        (f"{TENSORBOARD}\nRuntimeError: CUDA error: ", "torch"),
        (frame("paddle") + frame("torch"), "torch"),
        (frame("torch") + frame("paddleocr"), "paddle"),
        (frame("tensorflow", "/envs/pytorch/lib/python3.10/site-packages"), "tensorflow"),
        (frame("jax").replace("/", "\\") + "torch 2.3.0\n", "jax"),
        ("import torch\n" + frame("jaxtyping"), "torch"),
    ],
)
def test_the_framework_that_raised_the_message_gets_the_finding(before, framework, rule):
    assert triage(before + MESSAGES[rule]).ids == [f"{framework}.{rule}"]


def test_two_frameworks_that_both_fail_each_get_a_finding():
    message = MESSAGES["driver-too-old"]
    log = f"RuntimeError: CUDA error: {message}\nXlaRuntimeError: INTERNAL: {message}"
    assert triage(log).ids == ["torch.driver-too-old", "jax.driver-too-old"]
