"""The rules that are mere symptoms of each kind of fault."""

from __future__ import annotations

# What a job sees of any fault below it.
OF_AN_UNUSABLE_DEVICE = (
    "driver.init-failed",
    "torch.cuda-unavailable",
    "torch.smoke-failed",
    "device.too-few",
    "visibility.invalid-ordinal",
    "checkpoint.device-unavailable",
)
OF_A_WRONG_BUILD = (
    "torch.cuda-unavailable",
    "torch.smoke-failed",
    "checkpoint.device-unavailable",
    "driver.init-failed",
)
# Another build brings its own libraries, so these are worth mending first.
WRONG_BUILDS = (
    "torch.cpu-build",
    "torch.wrong-vendor",
    "torch.driver-too-old",
    "paddle",
    "tensorflow",
    "jax",
)
OF_A_BAD_LIBRARY = ("torch.import-failed", "torch.smoke-failed")
