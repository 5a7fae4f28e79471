"""The lines that head `run`: what was examined, and its devices."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Diagnosis, Section, view
from accel_doctor.facts.devices import Device, Inventory
from accel_doctor.facts.frameworks import Framework
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.python import Interpreter
from accel_doctor.facts.torch import TorchBuild
from accel_doctor.knowledge import versions

# Any other reason for choosing an interpreter is shown as it is.
_WHY = {"own": "accel-doctor's own", "the project": "the project's", "the job": "the job's"}


@view()
def software(
    host: Host | None,
    environment: Environment | None,
    interpreter: Interpreter | None,
    torch: TorchBuild | None,
    frameworks: list[Framework] | None,
    inventories: list[Inventory] | None,
) -> Iterator[Section]:
    lines, parts = [], []
    if interpreter:
        python = f"Python {versions.show(interpreter.version)}  {interpreter.executable}"
        lines.append(f"{python}  ({_WHY.get(interpreter.chosen_by, interpreter.chosen_by)})")
    if torch:
        parts.append(f"torch {torch.version}")
    for found in frameworks or ():
        flavour = f"CUDA {versions.show(found.cuda)}" if found.cuda else found.backend
        parts.append(f"{found.name} {found.version} ({flavour})")
    for inventory in inventories or ():
        if inventory.driver_version:
            runtime = f" (up to {inventory.runtime})" if inventory.runtime else ""
            parts.append(f"driver {inventory.driver_version}{runtime}")
    if host:
        parts.append(_system(host))
    if parts:
        lines.append("    ".join(parts))
    if environment and environment.pid:
        lines.append(f"Judged with the environment of process {environment.pid}.")
    yield Section(lines)


@view()
def devices(inventories: list[Inventory], diagnosis: Diagnosis) -> Iterator[Section]:
    for inventory in inventories:
        rows = [_row(inventory, device) for device in inventory.devices]
        columns = [inventory.devices[0].kind if rows else "", "Name", "Seen as", "Memory"]
        judged = [diagnosis.health_of(inventory.vendor, d.number) for d in inventory.devices]
        if any(word != "ok" for word in judged):
            columns.append("Health")
            for row, device, word in zip(rows, inventory.devices, judged):
                row.append(word if device.health == "ok" else device.health)
        yield Section(columns=columns, rows=rows)


def _system(host: Host) -> str:
    system = f"{host.system} {host.machine}"
    if host.wsl:
        return f"{system} (WSL)"
    if host.jetson:
        return f"{system} (Jetson)"
    return f"{system} ({host.container})" if host.container else system


def _row(inventory: Inventory, device: Device) -> list[str]:
    seen_as = "-" if device.logical is None else f"{inventory.device_prefix}:{device.logical}"
    memory: str = "unknown" if device.health == "ok" else device.health
    if device.health == "ok" and device.used_mib is not None and device.total_mib:
        memory = f"{round(device.used_mib / 1024, 1):g} / {round(device.total_mib / 1024, 1):g} GiB"
    return [str(device.number), device.name or "?", seen_as, memory]
