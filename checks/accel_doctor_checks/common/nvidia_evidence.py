"""The lines that show what each layer of the driver answered."""

from __future__ import annotations

import re

from accel_doctor.api import Outcome
from accel_doctor.facts.nvidia import NvidiaStack
from accel_doctor.knowledge.error_codes import cuda_error, nvml_error


def answers(stack: NvidiaStack) -> list[str]:
    lines = []
    if stack.nvml and stack.nvml.init:
        origin = f", from {stack.nvml.library}" if stack.nvml.library else ""
        lines.append(f"NVML gives {nvml_error(stack.nvml.init)}{origin}.")
    if stack.libcuda and stack.libcuda.load_error:
        lines.append(stack.libcuda.load_error)
    elif stack.libcuda and stack.libcuda.init:
        origin = f", from {stack.libcuda.library}" if stack.libcuda.library else ""
        lines.append(f"cuInit gives {cuda_error(stack.libcuda.init)}{origin}.")
    return lines


def lacks_driver(import_error: str) -> bool:
    """As on a login node. That is no fault of the package, and reinstalling it changes nothing."""
    return bool(re.search(r"lib(cuda|nvidia-ml)\.so(\.1)?: cannot open shared", import_error))


def cards(stack: NvidiaStack) -> str:
    addresses = ", ".join(card.address for card in stack.kernel.cards)
    return f"NVIDIA cards on the PCI bus: {addresses}." if addresses else ""


def unless_cuda_answered(stack: NvidiaStack) -> Outcome:
    """The outcome of a check that found nothing, and that needs cuInit's answer to be sure."""
    if stack.libcuda and stack.libcuda.load_error:
        return Outcome.not_applicable("libcuda does not load")
    if stack.cuda_init is None or (stack.libcuda and stack.libcuda.stall):
        return Outcome.undetermined("libcuda did not answer")
    return Outcome.passed("")
