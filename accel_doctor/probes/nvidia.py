"""NVIDIA's kernel module, its log lines, NVML and libcuda."""

from __future__ import annotations

import os
import re
import sys
import time

from accel_doctor.api import Context, Json, Outcome, probe
from accel_doctor.engine.context import BYPASS_MPS
from accel_doctor.facts.host import Environment
from accel_doctor.facts.nvidia import DRIVER_FOLDERS, WSL_LIBRARIES
from accel_doctor.probes.children import script
from accel_doctor.probes.files import read_bytes, read_text
from accel_doctor.probes.host import device_nodes
from accel_doctor.probes.kmsg import KernelMessages
from accel_doctor.probes.nvml_child import nvml_script, pynvml_folder

_LOG_LINES_KEPT, _FAULTS_KEPT = 60, 200
_FAULT = r"Xid \([^)]*\): \d+|GPU \S+ .*(?:fallen off|RmInitAdapter failed)|The NVIDIA GPU \S+"


@probe("nvml", patience="unlimited")
def nvml(context: Context) -> Json | Outcome:
    if not (folder := pynvml_folder()):
        return Outcome.undetermined("nvidia-ml-py is not installed beside accel-doctor")
    source = nvml_script(context.request.command)
    capture = _ask_driver(context, source, folder)
    if capture["status"] == "crashed":
        # One GPU's crash ended the queries about all of them. Ask again, one at a time.
        values = capture["values"]
        capture["retries"] = {
            str(index): _ask_driver(context, source, folder, str(index))
            for index in range(values.get("system", {}).get("count", 0))
            if not values.get("gpus", {}).get(str(index), {}).get("done")
        }
    return capture


@probe("libcuda", patience="unlimited")
def libcuda(context: Context) -> Json:
    return _ask_driver(context, script("libcuda"))


def _ask_driver(context: Context, source: str, *args: str) -> Json:
    """If our Python finds no driver library, try the examined Python and then known folders."""
    capture = context.run_own(source, *args)
    if capture["status"] != "ok" or _has_loaded(capture) or not os.path.exists("/dev/nvidiactl"):
        return capture
    env = {**context.target.env, **BYPASS_MPS}
    if _has_loaded(examined := context.run_examined(source, *args, env=env)):
        return examined
    for folder in (f for f in DRIVER_FOLDERS if os.path.exists(f"{f}/libcuda.so.1")):
        path = os.pathsep.join(filter(None, [env.get("LD_LIBRARY_PATH"), folder]))
        if _has_loaded(
            again := context.run_own(source, *args, env={**env, "LD_LIBRARY_PATH": path})
        ):
            return {**again, "off_path": folder}
    return capture


def _has_loaded(capture: Json) -> bool:
    return bool(capture["values"].get("libraries"))


@probe("driver_offers")
def driver_offers(context: Context, environment: Environment) -> Json:
    offers = [
        {"entry": entry, "real": os.path.realpath(path)}
        for entry in environment.entries("LD_LIBRARY_PATH")
        for path in (f"{entry}/libcuda.so.1", f"{entry}/libnvidia-ml.so.1")
        if os.path.exists(path)
    ]
    return {"offers": offers}


@probe("nvidia_kernel")
def nvidia_kernel(context: Context) -> Json:
    # /proc/driver/nvidia/gpus is avoided, because it takes the lock that a hung driver holds.
    banner = read_text("/proc/driver/nvidia/version").partition("\n")[0]
    version = read_text("/sys/module/nvidia/version")
    return {
        "banner": banner.partition("(")[0].strip(),  # the rest names who built it, and where
        "module_version": version,
        "uvm_loaded": os.path.isdir("/sys/module/nvidia_uvm"),
        "module_on_disk": bool(banner or version) or _module_on_disk(),
        "wsl_libcuda": os.path.exists(f"{WSL_LIBRARIES}/libcuda.so.1"),
        "nodes": device_nodes(context, r"/dev/nvidia(\d+|ctl|-uvm)"),
    }


def _module_on_disk() -> bool:
    if sys.platform != "linux":
        return False
    modules = read_bytes(f"/lib/modules/{os.uname().release}/modules.dep", 8_000_000)
    return b"/nvidia.ko" in modules or b"/nvidia-current.ko" in modules


@probe("kernel_log")
def kernel_log(context: Context) -> Json | Outcome:
    if sys.platform != "linux":
        return Outcome.not_applicable("only Linux has this log")
    text = KernelMessages().read() or None
    if text is None and (dmesg := context.which("dmesg")):
        result = context.run_tool([dmesg], keep_bytes=4_000_000)
        text = result["output"] if result["status"] == "ok" else None
    if text is None:
        return Outcome.undetermined("the kernel log cannot be read; run as root on the host")
    return driver_log(text)


def driver_log(text: str) -> Json:
    """The capture of the driver's lines in this part of the kernel log."""
    lines = _worth_keeping([line for line in text.splitlines() if "NVRM:" in line])
    # The name of the faulting process is dropped, since it may be another user's.
    kept = [re.sub(r"name=[^,]*, ?", "", line)[:400] for line in lines]
    return {"lines": kept, "clock_s": round(time.monotonic())}


def _worth_keeping(lines: list[str]) -> list[str]:
    """The last lines, and the latest of each fault on each GPU, whatever followed it."""
    latest = {found[0]: n for n, line in enumerate(lines) if (found := re.search(_FAULT, line))}
    kept = set(range(len(lines))[-_LOG_LINES_KEPT:])
    for number in sorted(latest.values())[-_FAULTS_KEPT:]:
        length = 3 if "The NVIDIA GPU" in lines[number] else 1  # that message has three lines
        kept.update(range(number, min(number + length, len(lines))))
    return [lines[number] for number in sorted(kept)]
