"""What NVIDIA's kernel module, NVML and libcuda answered, as conditions and as evidence."""

from __future__ import annotations

import re

from accel_doctor.api import Outcome
from accel_doctor.facts.host import Node
from accel_doctor.facts.nvidia import NvidiaStack
from accel_doctor.knowledge.error_codes import NvmlError, cuda_error, nvml_error


def libcuda_absent(stack: NvidiaStack) -> bool:
    return bool(stack.libcuda and stack.libcuda.load_error)


def driver_responds(stack: NvidiaStack) -> bool:
    return bool(stack.gpus) or stack.cuda_init == 0


def gpu_nodes(stack: NvidiaStack) -> list[Node]:
    return [node for node in stack.kernel.nodes if node.is_card]


def bypasses_wsl_driver(stack: NvidiaStack) -> bool:
    """Whether CUDA fails in WSL without having loaded the libcuda that Windows provides."""
    if not stack.kernel.lent_by_windows or not stack.libcuda:
        return False
    fails = bool(stack.libcuda.load_error or stack.libcuda.init)
    return fails and not (stack.libcuda.library or "").startswith("/usr/lib/wsl/")


def access_denied(stack: NvidiaStack) -> bool:
    """Whether the driver is there, and refuses this user every GPU."""
    if stack.nvml_init == NvmlError.OPERATING_SYSTEM:
        # A Linux driver's NVML gives this answer in WSL too, where it does not belong.
        return bool(stack.cuda_init) and not bypasses_wsl_driver(stack)
    all_denied = bool(stack.gpus) and all(gpu.health == "denied" for gpu in stack.gpus)
    return stack.nvml_init == NvmlError.NO_PERMISSION or all_denied


def lacks_driver(import_error: str) -> bool:
    """Whether an import failed only because there is no driver, as on a login node.

    That is no fault of the package, and reinstalling it changes nothing.
    """
    return bool(re.search(r"lib(cuda|nvidia-ml)\.so(\.1)?: cannot open shared", import_error))


def driver_errors(stack: NvidiaStack) -> list[str]:
    """One line of evidence for each of NVML and libcuda that did not start."""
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


def nvidia_cards_on_the_bus(stack: NvidiaStack) -> str:
    addresses = ", ".join(card.address for card in stack.kernel.cards)
    return f"NVIDIA cards on the PCI bus: {addresses}." if addresses else ""


def passed_if_cuda_answered(stack: NvidiaStack) -> Outcome:
    """The outcome of a check that found nothing, and that needs cuInit's answer to be sure."""
    if libcuda_absent(stack):
        return Outcome.not_applicable("libcuda does not load")
    if stack.cuda_init is None or (stack.libcuda and stack.libcuda.stall):
        return Outcome.undetermined("libcuda did not answer")
    return Outcome.passed("")
