"""What the vendors' tables and index lists have in common."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from accel_doctor.facts.devices import Device, DeviceProcess
from accel_doctor.facts.health import MemoryErrors, Readings

BUS = r"[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.\d"
NUMBER = r"\d{1,9}"

_MIB_IN = {"B": 2**-20, "K": 2**-10, "M": 1, "G": 2**10, "T": 2**20}

Rows = list[tuple[int, DeviceProcess]]


def mib(amount: str, unit: str) -> float:
    """Every tool's MB is a MiB."""
    return float(amount) * _MIB_IN[unit[0].upper()]


def cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.strip().strip("|").split("|")]


def rows_of(text: str) -> list[list[str]]:
    return [cells(line) for line in text.splitlines() if "|" in line]


def found(pattern: str, text: str) -> str | None:
    match = re.search(pattern, text)
    return match[1].strip() if match else None


def device(number: str | int, name: str | None, bus: str | None = None, memory: str = "") -> Device:
    """`memory` holds `used / total`. Where it does so twice, the last counts."""
    pairs = re.findall(rf"(?<![\d.])({NUMBER})\s?(?:Mi?B)?\s*/\s*({NUMBER})(?![\d.]|\s?W)", memory)
    used, total = map(int, pairs[-1]) if pairs else (None, None)
    bus_id = bus.lower()[-12:] if bus else None
    return Device(int(number), name or None, bus_id=bus_id, used_mib=used, total_mib=total)


def number_in(pattern: str, text: str) -> int | None:
    digits = found(pattern, text)
    return int(digits) if digits else None


def with_readings(
    one: Device, utilization: int | None, temperature: int | None, uncorrected: int | None = None
) -> Device:
    return one._replace(readings=Readings(utilization, temperature, MemoryErrors(uncorrected)))


def with_cells(one: Device, text: str) -> Device:
    """The readings in the layout of nvidia-smi, which others copy. `text` follows the bus id."""
    return with_readings(
        one,
        number_in(r"Mi?B[^|]{0,20}\|\s*(\d{1,3})%", text),
        number_in(r"(?<![\w.])(\d{1,3})C\s", text),
        number_in(rf"\A[^|]{{0,40}}\|\s*({NUMBER})\s*\|", text),
    )


def with_processes(devices: Iterable[Device], rows: Rows, complete: bool) -> tuple[Device, ...]:
    by_device: dict[int, list[DeviceProcess]] = {}
    for number, process in rows:
        by_device.setdefault(number, []).append(process)
    return tuple(
        one._replace(processes=tuple(by_device.get(one.number, ())), processes_complete=complete)
        for one in devices
    )


def is_closed(process_table: str) -> bool:
    """A table that was cut short may have had more rows."""
    return bool(re.search(r"(?m)^\W{0,80}\+[-+]+\+\W{0,9}$|No running processes", process_table))


def leading(value: str, indices: Sequence[int]) -> list[int]:
    """The items of a list up to the first that is no index, or repeats one."""
    chosen: list[int] = []
    for item in (item.strip() for item in value.split(",")):
        if not re.fullmatch("[0-9]{1,9}", item) or int(item) not in indices or int(item) in chosen:
            break
        chosen.append(int(item))
    return chosen


def plain_list(value: str, indices: Sequence[int]) -> list[int] | None:
    """For a runtime whose reading of anything but a valid list is undocumented."""
    chosen = leading(value, indices)
    return chosen if len(chosen) == len(value.split(",")) else None
