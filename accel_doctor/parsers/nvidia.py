"""NVIDIA's kernel module, NVML, libcuda and toolkits, each on its own."""

from __future__ import annotations

import re

from accel_doctor.api import Json, Outcome, child_failure, parser
from accel_doctor.facts.devices import Device, DeviceProcess, Health
from accel_doctor.facts.host import PciBus
from accel_doctor.facts.nvidia import DriverOffers, Libcuda, NvidiaKernel, Nvml, Toolkit, Toolkits
from accel_doctor.knowledge import cuda, versions
from accel_doctor.knowledge.error_codes import NVML_ACCESS_DENIED, NVML_GPU_LOST
from accel_doctor.parsers.host import nodes
from accel_doctor.parsers.nvml_health import readings

_VENDOR = "10de"
_MIB = 1 << 20
_PROHIBITED = 2
_ABOVE_ANY_PID = 2**26  # with room for Windows, whose pids outgrow those of Linux


@parser("nvidia_kernel")
def nvidia_kernel(capture: Json, bus: PciBus | None) -> NvidiaKernel:
    in_banner = re.search(r"\s(\d{3,}\.\d+(?:\.\d+)?)\b", capture["banner"])
    nvidias = [device for device in (bus.devices if bus else ()) if device.vendor == _VENDOR]
    cards = (device for device in nvidias if device.device_class.startswith("03"))
    return NvidiaKernel(
        version=capture["module_version"] or (in_banner[1] if in_banner else None),
        uvm_loaded=capture["uvm_loaded"],
        module_on_disk=capture["module_on_disk"],
        nodes=nodes(capture["nodes"]),
        cards=tuple(card for card in cards if card.driver not in ("vfio-pci", "pci-stub")),
        nvswitches=sum(device.device_class.startswith("0680") for device in nvidias),
        lent_by_windows=capture.get("wsl_libcuda", False),
        open_modules="Open Kernel Module" in capture["banner"],
        bus_read=bus is not None,
    )


@parser("nvml")
def nvml(capture: Json) -> Nvml | Outcome:
    values, retries = capture["values"], capture.get("retries", {})
    system = values.get("system")
    if system is None:
        return Outcome.undetermined(f"the NVML query did not start: {child_failure(capture)}")
    stalls, gpus, errors = [], [], {}
    for number in range(system.get("count", 0)):
        run = retries.get(str(number), capture)
        seen = run["values"].get("gpus", {}).get(str(number), {})
        if not seen.get("done"):
            query = seen.get("asking") or "handle"
            stalls.append(f"NVML, asked for GPU {number}'s {query}: {child_failure(run)}")
        if code := _fatal_error(seen):
            errors[number] = code
        gpus.append(_gpu(number, seen, code))
    if child_failure(capture) and not stalls:
        stalls.append(f"NVML, in {system.get('asking') or 'a query'}: {child_failure(capture)}")
    failures = system.get("errors", {})
    return Nvml(
        init=failures.get("init") or failures.get("count") or (0 if "init" in system else None),
        library=next(iter(values.get("libraries", ())), None),
        driver_version=system.get("driver_version"),
        cuda_version=_cuda_version(system),
        gpus=tuple(gpus),
        gpu_errors=errors,
        stalls=tuple(stalls),
    )


def _cuda_version(values: Json) -> versions.Version:
    return cuda.decode_version(values["cuda_version"]) if values.get("cuda_version") else ()


def _fatal_error(seen: Json) -> int | None:
    """An error that concerns the whole GPU, not a field that this model lacks."""
    errors: dict[str, int] = seen.get("errors", {})
    lost = (code for code in errors.values() if code in NVML_GPU_LOST)
    return next(lost, errors.get("handle"))


def _gpu(number: int, seen: Json, error: int | None) -> Device:
    health: Health = "ok" if seen.get("done") else "unresponsive"
    if error:
        health = "denied" if error in NVML_ACCESS_DENIED else "lost"
    memory = seen.get("memory")
    # Headers disagree on whether `used` includes `reserved`; this difference is right either way.
    used = memory["total"] - memory["free"] - (memory["reserved"] or 0) if memory else None
    listed: dict[int, DeviceProcess] = {}
    rows = [
        (kind, pid, size)
        for kind in ("graphics", "mps", "compute")
        for pid, size in seen.get(kind, ())
    ]
    # Drivers 535.43 to 535.86 write longer rows than pynvml reads, which spoils all but the first.
    # nvidia-ml-py 12.535.77 has the wrong size too, and gives a number of bytes as a pid.
    scrambled = any(not 0 < pid < _ABOVE_ANY_PID for _, pid, _ in rows)
    for kind, pid, size in [] if scrambled else rows:
        listed[pid] = DeviceProcess(pid, _mib(size), graphics=kind == "graphics")
    return Device(
        number=number,
        name=seen.get("name"),
        health=health,
        uuid=seen.get("uuid"),
        bus_id=_bus_id(seen.get("bus_id")),
        node=f"/dev/nvidia{seen['minor']}" if "minor" in seen else None,
        capability=tuple(seen.get("capability", ())),
        used_mib=_mib(used),
        total_mib=_mib(memory["total"]) if memory else None,
        reserved_mib=_mib(memory["reserved"]) if memory else None,
        processes=tuple(listed.values()),
        processes_complete="compute" in seen and "graphics" in seen and not scrambled,
        exclusive=bool(seen["compute_mode"]) if "compute_mode" in seen else None,
        prohibited=seen.get("compute_mode") == _PROHIBITED,
        partitions=tuple(seen.get("mig_instances", ())) if seen.get("mig_mode") else None,
        readings=readings(seen),
    )


def _mib(size: int | None) -> int | None:
    return None if size is None else max(size, 0) // _MIB


def _bus_id(text: str | None) -> str | None:
    """NVML pads the domain to eight digits and uses upper case; sysfs does neither."""
    return text.lower()[-12:] if text else None


@parser("libcuda")
def libcuda(capture: Json) -> Libcuda | Outcome:
    values, ended = capture["values"], child_failure(capture)
    if ended and not capture["step"]:
        return Outcome.undetermined(f"the libcuda query did not start: {ended}")
    devices = tuple(
        Device(
            number=ordinal,
            name=seen.get("name"),
            uuid=seen.get("uuid"),
            bus_id=_bus_id(seen.get("bus_id")),
            capability=tuple(seen.get("capability", ())),
        )
        for ordinal, seen in enumerate(values.get("devices", ()))
    )
    return Libcuda(
        load_error=values.get("load_error"),
        library=next(iter(values.get("libraries", ())), None),
        cuda_version=_cuda_version(values),
        init=values.get("init"),
        devices=devices if "devices" in values and not values.get("init") else None,
        stall=f"libcuda, in {capture['step']}: {ended}" if ended else None,
        off_path=capture.get("off_path", ""),
    )


@parser("driver_offers")
def driver_offers(capture: Json) -> DriverOffers:
    return DriverOffers({offer["real"]: offer["entry"] for offer in reversed(capture["offers"])})


@parser("toolkits")
def toolkits(capture: Json) -> Toolkits:
    def version(text: str | None) -> versions.Version:
        source, _, number = (text or "").partition(" ")
        if source == "CUDA_VERSION":
            return cuda.decode_version(int(number))
        return versions.parse(number)[:2]

    return Toolkits(
        tuple(
            Toolkit(
                found["root"],
                version(found["version"]),
                found["through"],
                found["has_nvcc"],
                found.get("on_path", True),
            )
            for found in capture["found"]
        )
    )
