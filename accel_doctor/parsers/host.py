"""The request, the operating system, the environment and the PCI bus."""

from __future__ import annotations

from accel_doctor.api import Json, Request, parser
from accel_doctor.facts.host import Environment, Host, Node, PciBus, PciDevice
from accel_doctor.knowledge import versions

_JETSON_THOR = "2b00"  # the one integrated GPU that shows on the bus; unverified


@parser("request")
def request(capture: Json) -> Request:
    return Request(**{name: capture[name] for name in Request._fields if name in capture})


@parser("environment")
def environment(capture: Json) -> Environment:
    return Environment(capture["variables"], capture["pid"])


@parser("host")
def host(capture: Json, bus: PciBus | None) -> Host:
    release = dict(line.split("=", 1) for line in capture.get("os_release", ()))
    ids = f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".replace('"', "").split()
    kernel = capture.get("kernel_version", "")
    wsl = "microsoft" in kernel.lower() or capture.get("wsl", False)
    # Every WSL distribution has its own pid namespace, and is no container for that.
    unnamed = "container" if capture.get("own_pid_namespace") and not wsl else None
    return Host(
        system=capture["system"],
        machine=capture["machine"].lower().replace("amd64", "x86_64"),
        kernel=kernel,
        distributions=tuple(ids),
        glibc=versions.parse((capture.get("libc_version") or "").rpartition(" ")[2]),
        container=capture.get("container") or unnamed,
        own_pids=capture.get("own_pid_namespace", False),
        wsl=wsl,
        jetson=capture.get("jetpack") or (capture.get("tegra", False) and not _has_card(bus)),
        user=capture.get("user"),
        is_root=capture.get("is_root", False),
        secure_boot=capture.get("secure_boot", False),
        shell=capture.get("shell", ""),
        scheduler=capture.get("scheduler"),
    )


def _has_card(bus: PciBus | None) -> bool:
    """A Grace server may register a Tegra chip too, but its GPUs are cards on the bus."""
    gpus = (d for d in (bus.devices if bus else ()) if d.device_class.startswith("03"))
    return any(gpu.vendor == "10de" and gpu.device != _JETSON_THOR for gpu in gpus)


@parser("pci")
def pci(capture: Json) -> PciBus:
    return PciBus(
        tuple(
            PciDevice(d["address"], d["vendor"][2:], d["device"][2:], d["class"][2:], d["driver"])
            for d in capture["devices"]
        )
    )


def nodes(captured: list[Json]) -> tuple[Node, ...]:
    return tuple(
        Node(node["path"], int(node["mode"], 8), node["group"], node["allowed"], node["accessible"])
        for node in captured
    )
