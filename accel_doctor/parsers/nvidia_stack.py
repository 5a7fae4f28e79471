"""Joins NVIDIA's three views into the GPUs that exist, and those that a job would see."""

from __future__ import annotations

import posixpath

from accel_doctor.api import Outcome, parser
from accel_doctor.facts.devices import Device, Inventory
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.masks import read_mask
from accel_doctor.facts.nvidia import (
    CudaPlatform,
    Libcuda,
    NvidiaKernel,
    NvidiaStack,
    Nvml,
    Visibility,
)
from accel_doctor.knowledge import cuda, versions
from accel_doctor.knowledge.error_codes import CUDA_WRONG_LIBRARY, CudaError, NvmlError

# Answers that a machine with no GPU gives too, when driver libraries or stubs are installed.
_NVML_WITHOUT_GPU = (
    0,
    NvmlError.DRIVER_NOT_LOADED,
    NvmlError.LIBRARY_NOT_FOUND,
    NvmlError.FUNCTION_NOT_FOUND,
)
_CUDA_WITHOUT_GPU = (None, -1, CudaError.STUB_LIBRARY, CudaError.NO_DEVICE)
_REFUSED_BY_MASK = (CudaError.NO_DEVICE, CudaError.INVALID_DEVICE)
_FOREIGN_LIBCUDA = (CudaError.STUB_LIBRARY, *CUDA_WRONG_LIBRARY)
_FIRST_WITH_NAMESPACED_PIDS = (535, 183)  # `os_find_ns_pid` in NVIDIA's open kernel modules


@parser()
def stack(
    kernel: NvidiaKernel, nvml: Nvml | None, libcuda: Libcuda | None, host: Host | None
) -> NvidiaStack | Outcome:
    joined = NvidiaStack(kernel, nvml, libcuda)
    libraries = (posixpath.basename(view.library or "") for view in (nvml, libcuda) if view)
    if not kernel.cards and any("xpu" in name or "kunlun" in name for name in libraries):
        return Outcome.not_applicable("the CUDA libraries here are Kunlunxin's stand-ins")
    stalled = bool((nvml and nvml.stalls) or (libcuda and libcuda.stall))
    nvml_complains = joined.nvml_init not in (None, *_NVML_WITHOUT_GPU)
    complains = nvml_complains and joined.cuda_init not in _CUDA_WITHOUT_GPU
    has_nodes = any(node.is_card for node in kernel.nodes)
    built_in = kernel.lent_by_windows or (host and host.jetson)  # neither shows a card on the bus
    if kernel.cards or has_nodes or built_in or joined.gpus or stalled or complains:
        return joined
    if not nvml and not libcuda:
        return Outcome.undetermined("neither NVML nor libcuda could be asked")
    return Outcome.not_applicable("no NVIDIA GPU was found")


@parser()
def visibility(stack: NvidiaStack, environment: Environment) -> Visibility | Outcome:
    if not stack.gpus:
        return Outcome.undetermined("the driver lists no GPU")
    mask = environment.get("CUDA_VISIBLE_DEVICES")
    if not (stack.nvml and stack.nvml.gpus):
        if mask is not None:
            return Outcome.undetermined("without NVML, the GPUs behind the mask are unknown")
        return Visibility(None, (), stack.gpus, stack.gpus, observed=True)
    candidates = tuple(gpu for gpu in stack.gpus if gpu.health != "denied")
    branch = next(iter(versions.parse(stack.driver_version)), None)
    items = tuple(read_mask(mask or "", candidates, branch))
    predicted: list[Device | None] = [item.gpu for item in items if item.gpu]
    if mask is None:
        predicted = list(candidates)
    if stack.libcuda and stack.libcuda.devices is not None:
        seen = tuple(_physical(device, stack.gpus) for device in stack.libcuda.devices)
        return Visibility(mask, items, candidates, seen, observed=True)
    if stack.cuda_init in _REFUSED_BY_MASK and not predicted:
        return Visibility(mask, items, candidates, (), observed=True)
    mixed = len({gpu.name for gpu in candidates if gpu.name}) > 1
    by_index = not (mask or "").startswith(("GPU-", "MIG-"))
    if mixed and by_index and environment.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID":
        predicted = [None] * len(predicted)  # "fastest first" cannot be predicted
    return Visibility(mask, items, candidates, tuple(predicted), observed=False)


def _physical(seen: Device, gpus: tuple[Device, ...]) -> Device | None:
    """By UUID; else by bus, which also finds the parent of a MIG instance."""
    by_uuid = (gpu for gpu in gpus if seen.uuid and gpu.uuid == seen.uuid)
    by_bus = (gpu for gpu in gpus if seen.bus_id and gpu.bus_id == seen.bus_id)
    silent = [gpu for gpu in gpus if not gpu.uuid and not gpu.bus_id and gpu.health != "denied"]
    by_elimination = silent[0] if len(silent) == 1 else None
    return next(by_uuid, None) or next(by_bus, None) or by_elimination


@parser()
def platform(stack: NvidiaStack, visibility: Visibility | None) -> CudaPlatform | Outcome:
    if not stack.gpus:
        return Outcome.undetermined("the driver lists no GPU")
    visible = [gpu for gpu in (visibility.visible if visibility else ()) if gpu]
    gpus = tuple(dict.fromkeys(visible)) or stack.gpus
    # The libcuda that really loads decides, since a compat one outruns its kernel driver.
    version = stack.libcuda.cuda_version if stack.libcuda else ()
    if stack.cuda_init in _FOREIGN_LIBCUDA:
        version = cuda.newest_cuda(stack.driver_version or "")
    version = version or (stack.nvml.cuda_version if stack.nvml else ())
    version = version or cuda.newest_cuda(stack.driver_version or "")
    works = bool(stack.libcuda and stack.libcuda.devices)
    return CudaPlatform(stack.driver_version, version, gpus, works)


@parser()
def inventory(
    stack: NvidiaStack, visibility: Visibility | None, platform: CudaPlatform | None
) -> Inventory:
    visible = visibility.visible if visibility else ()
    devices = tuple(
        gpu._replace(logical=visible.index(gpu)) if gpu in visible else gpu for gpu in stack.gpus
    )
    usable: int | None = sum(not gpu or gpu.health == "ok" for gpu in visible)
    libcuda = stack.libcuda
    if libcuda and (libcuda.load_error or libcuda.init):
        usable = 0
    elif not libcuda or libcuda.devices is None:
        usable = None
    elif not visibility:
        usable = len(libcuda.devices)
    runtime = f"CUDA {versions.show(platform.cuda_version)}" if platform else ""
    return Inventory(
        vendor="nvidia",
        driver_version=stack.driver_version,
        devices=devices,
        usable=usable,
        device_prefix="cuda",
        node_prefix="/dev/nvidia",
        mask_variable="CUDA_VISIBLE_DEVICES",
        runtime=runtime.strip(),
        lists_own_pids=stack.kernel.open_modules
        and versions.parse(stack.kernel.version) >= _FIRST_WITH_NAMESPACED_PIDS,
    )
