"""Asks NVML about each GPU. argv: the folder that holds pynvml, then the GPUs to ask (or all).

It asks about their health too if `nvml_health.py` is sent before it.
"""

import sys
import threading

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Optional

    from accel_doctor.probes.children.nvml_health import examine_health
    from accel_doctor.probes.children.prelude import mapped_libraries, run, step, tell

INVALID_ARGUMENT, NOT_SUPPORTED, NOT_FOUND = 2, 3, 6
FUNCTION_NOT_FOUND, WRONG_STRUCT_VERSION = 13, 25
nvml = None  # type: Any


def text(value: "Any") -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def ask(scope: str, field: str, query: "Callable[[], Any]", keep: bool = True) -> "Any":
    """Run one query. An error loses only this field, and `asking` names the last one begun."""
    tell(scope + "/asking", field)
    try:
        value = query()
        if keep:
            tell(scope + "/" + field, value)
    except Exception as error:  # the binding has exceptions of its own, with no code
        value = None
        tell(scope + "/errors/" + field, getattr(error, "value", FUNCTION_NOT_FOUND))
    return value


def with_fallback(newer: "Callable[[], Any]", older: "Callable[[], Any]") -> "Any":
    try:
        return newer()
    except nvml.NVMLError as error:
        if error.value not in (NOT_SUPPORTED, FUNCTION_NOT_FOUND, WRONG_STRUCT_VERSION):
            raise
    except AttributeError:  # The binding is older than that call.
        pass
    return older()


def memory(gpu: "Any") -> "Dict[str, Optional[int]]":
    info = with_fallback(
        lambda: nvml.nvmlDeviceGetMemoryInfo(gpu, version=nvml.nvmlMemory_v2),
        lambda: nvml.nvmlDeviceGetMemoryInfo(gpu),
    )
    return {"total": info.total, "free": info.free, "reserved": getattr(info, "reserved", None)}


def processes(gpu: "Any", kind: str) -> "List[List[Optional[int]]]":
    name = "nvmlDeviceGet%sRunningProcesses" % kind
    # The unversioned wrapper has no fallback for drivers before 510.
    listed = with_fallback(
        lambda: getattr(nvml, name + "_v3")(gpu), lambda: getattr(nvml, name + "_v2")(gpu)
    )
    return [[process.pid, process.usedGpuMemory] for process in listed]


def mig_instances(gpu: "Any") -> "List[str]":
    uuids = []
    for slot in range(nvml.nvmlDeviceGetMaxMigDeviceCount(gpu)):
        try:
            instance = nvml.nvmlDeviceGetMigDeviceHandleByIndex(gpu, slot)
            uuids.append(text(nvml.nvmlDeviceGetUUID(instance)))
        except nvml.NVMLError as error:
            if error.value not in (NOT_FOUND, INVALID_ARGUMENT):  # an empty slot
                raise
    return uuids


def examine(index: int) -> None:
    scope = "gpus/%d" % index
    gpu = ask(scope, "handle", lambda: nvml.nvmlDeviceGetHandleByIndex(index), keep=False)
    if gpu is not None:
        ask(scope, "name", lambda: text(nvml.nvmlDeviceGetName(gpu)))
        ask(scope, "uuid", lambda: text(nvml.nvmlDeviceGetUUID(gpu)))
        ask(scope, "bus_id", lambda: text(nvml.nvmlDeviceGetPciInfo(gpu).busId))
        ask(scope, "minor", lambda: nvml.nvmlDeviceGetMinorNumber(gpu))
        ask(scope, "capability", lambda: nvml.nvmlDeviceGetCudaComputeCapability(gpu))
        ask(scope, "compute_mode", lambda: nvml.nvmlDeviceGetComputeMode(gpu))
        if ask(scope, "mig_mode", lambda: nvml.nvmlDeviceGetMigMode(gpu)[0]):
            ask(scope, "mig_instances", lambda: mig_instances(gpu))
        ask(scope, "memory", lambda: memory(gpu))
        ask(scope, "compute", lambda: processes(gpu, "Compute"))
        ask(scope, "graphics", lambda: processes(gpu, "Graphics"))
        ask(scope, "mps", lambda: processes(gpu, "MPSCompute"))
        if "examine_health" in globals():
            examine_health(scope, gpu)
    tell(scope + "/done", True)


def main() -> None:
    global nvml
    sys.path.append(sys.argv[1])
    import pynvml

    nvml = pynvml
    step("NVML", "driver")
    started = ask("system", "init", lambda: nvml.nvmlInit() or True)
    tell("libraries", mapped_libraries("libnvidia-ml", "libxpu"))
    if not started:
        return
    ask("system", "driver_version", lambda: text(nvml.nvmlSystemGetDriverVersion()))
    count = ask("system", "count", nvml.nvmlDeviceGetCount) or 0
    # Each GPU gets a thread, so that one that hangs does not hide the others.
    indices = [int(word) for word in sys.argv[2:]] or range(count)
    threads = [threading.Thread(target=examine, args=(index,)) for index in indices]
    for thread in threads:
        thread.start()
    ask("system", "cuda_version", nvml.nvmlSystemGetCudaDriverVersion)
    tell("system/asking", None)
    for thread in threads:
        thread.join()


run(main)
