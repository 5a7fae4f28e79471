"""Raw readings of a real GPU, as JSON: `gpu_probes.py nvml [UID]` or `gpu_probes.py fork PID`."""

import ctypes
import json
import os
import sys
from pathlib import Path

import pynvml

PLAIN = """
    GetEccMode GetSramEccErrorStatus GetRemappedRows GetRetiredPagesPendingStatus GetRepairStatus
    GetUnrepairableMemoryFlag_v1 GetCurrentClocksEventReasons GetCurrentClocksThrottleReasons
    GetMarginTemperature GetEnforcedPowerLimit GetPowerManagementDefaultLimit GetCurrPcieLinkWidth
    GetCurrPcieLinkGeneration GetMaxPcieLinkWidth GetMaxPcieLinkGeneration GetPcieReplayCounter
    GetGpuMaxPcieLinkGeneration GetGpuFabricInfoV ValidateInforom GetPersistenceMode
    GetUtilizationRates
    GetComputeRunningProcesses GetGraphicsRunningProcesses
"""
KINDS = [(error, counter) for error in (0, 1) for counter in (0, 1)]
CALLS = [
    *((name, ()) for name in PLAIN.split()),
    *(("GetTotalEccErrors", kind) for kind in KINDS),
    *(("GetMemoryErrorCounter", (*kind, place)) for kind in KINDS for place in (2, 7)),
    *((name, (0,)) for name in ("GetTemperature", "GetTemperatureV")),
    *((name, (1,)) for name in ("GetClockInfo", "GetMaxClockInfo")),
    *(("GetTemperatureThreshold", (kind,)) for kind in range(4)),
    *(("GetNvLinkState", (link,)) for link in range(18)),
    ("GetNvLinkRemoteDeviceType", (0,)),
    *(("GetNvLinkErrorCounter", (0, counter)) for counter in range(4)),
    *(("GetFieldValues", ([field],)) for field in (29, 30, 82, 91, 165, 193, 194, 195, 196, 230)),
]
FILLED_IN = {
    "GetGpuFabricInfoV": "c_nvmlGpuFabricInfoV_t",
    "GetSramEccErrorStatus": "c_nvmlEccSramErrorStatus_v1_t",
}


def plain(value):
    if isinstance(value, (ctypes.Structure, ctypes.Union)):
        names = (field[0] for field in value._fields_ if "uuid" not in field[0].lower())
        return {name: plain(getattr(value, name)) for name in names}
    if isinstance(value, (list, tuple, ctypes.Array)):
        return [plain(item) for item in value]
    if isinstance(value, (bool, int, type(None))):
        return value
    return (
        {k: plain(v) for k, v in vars(value).items()} if hasattr(value, "__dict__") else str(value)
    )


def ask(gpu, name, arguments):
    try:
        function = getattr(pynvml, f"nvmlDevice{name}")
        if name not in FILLED_IN:
            return plain(function(gpu, *arguments))
        result = getattr(pynvml, FILLED_IN[name])()
        function(gpu, ctypes.byref(result))
        return plain(result)
    except Exception as error:  # what a call refuses is a reading too
        return {"error": f"{type(error).__name__}: {error}"}


def gpus():
    pynvml.nvmlInit()
    return [pynvml.nvmlDeviceGetHandleByIndex(n) for n in range(pynvml.nvmlDeviceGetCount())]


def nvml(uid=None):
    if uid:
        os.setgroups([]), os.setgid(int(uid)), os.setuid(int(uid))
    return [{f"{name}{list(args)}": ask(gpu, name, args) for name, args in CALLS} for gpu in gpus()]


def fork(pid):
    folder = Path("/proc", pid)
    targets = {link.name: os.readlink(link) for link in (folder / "fd").iterdir()}
    sockets = {target[8:-1] for target in targets.values() if target.startswith("socket:")}
    maps = (folder / "maps").read_text().splitlines()
    unix = (folder / "net/unix").read_text().splitlines()
    return {
        "pid": int(pid),
        "fd": targets,
        "maps": [line for line in maps if "/dev/" in line or "libcuda" in line],
        "threads": [comm.read_text().strip() for comm in folder.glob("task/*/comm")],
        "unix": [row for row in unix if "cuda" in row or row.split()[6] in sockets],
        "listed": [ask(gpu, "GetComputeRunningProcesses", ()) for gpu in gpus()],
    }


if __name__ == "__main__":
    print(json.dumps({"nvml": nvml, "fork": fork}[sys.argv[1]](*sys.argv[2:])))
