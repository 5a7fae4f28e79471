"""NVIDIA, as pasted text shows it: every layout of `nvidia-smi`'s table, and its list."""

from __future__ import annotations

import re

from accel_doctor.facts.devices import Device, DeviceProcess
from accel_doctor.facts.vendors import SmiReading, Vendor
from accel_doctor.vendors.tables import (
    BUS,
    NUMBER,
    device,
    found,
    is_closed,
    with_cells,
    with_processes,
)

# Over line ends too, since mail and web forms wrap the table.
_ROW = (
    rf"(?m)(?:^|\|)[ \t]*(\d{{1,3}})\s+([^|\n]{{1,60}}?)\s*\b(?:On|Off|WDDM|TCC|MCDM|N/A|"
    rf"ERR!)\s*\|\s*({BUS})"
)
_PROCESS = (
    rf"(?m)^[|\s]{{0,99}}(\d{{1,3}}) +(?:\S+ +\S+ +)?({NUMBER}) +(C|G|C\+G|M|M\+C) +[^|\n]*?"
    rf"(?:({NUMBER}) ?MiB|N/A)[ |]*$"
)
_OTHERS = r"XPU-RT Version|L3-Usage|Intel XPU-SMI|Intel\(R\) (?:Arc|Data)"


def read(text: str) -> SmiReading | None:
    title = re.search(r"NVIDIA-SMI \d[^|]{0,200}", text)
    if not title and re.search(_OTHERS, text):
        return None
    table = text[title.start() :] if title else text
    table = re.split(r"(?<=.)NVIDIA-SMI \d|XPU-SMI", table, maxsplit=1, flags=re.S)[0]
    top, heading, bottom = table.partition("Processes:")
    devices = _table(top.partition("MIG devices")[0])
    rows = [
        (int(number), DeviceProcess(int(pid), int(size) if size else None, graphics=kind == "G"))
        for number, pid, kind, size in re.findall(_PROCESS, bottom)
    ]
    listed = re.findall(r"(?m)GPU (\d{1,3}): ([^\n(]{1,80}) \(UUID: (GPU-[^\s)]+)", text)
    listing = {int(n): device(n, name)._replace(uuid=uuid) for n, name, uuid in listed}
    if not (title or devices or listing):
        return None
    versions = title.group() if title else ""
    return SmiReading(
        layout="whole" if (heading if devices else listing) else "part",
        driver_version=found(r"(?:Driver|KMD)\s+Version:\s*(\d[\d.]*)", versions),
        devices=with_processes(
            devices or listing.values(), rows, bool(devices) and is_closed(bottom)
        ),
        rows=tuple(rows),
        runtime=found(r"CUDA\s+(?:UMD\s+)?Version:\s*(\d+\.\d+)", versions),
    )


def _table(text: str) -> list[Device]:
    devices: dict[int, Device] = {}
    rows = list(re.finditer(_ROW, text))
    for row, following in zip(rows, [*rows[1:], None]):
        rest = text[row.end() : following.start() if following else None][:400]
        memory = found(rf"({NUMBER} ?MiB\s*/\s*{NUMBER} ?MiB)", rest) or ""
        name = " ".join(row[2].split())
        one = with_cells(device(row[1], None if name == "ERR!" else name, row[3], memory), rest)
        broken = len(re.findall("ERR!", row.group() + rest.split("+-")[0])) >= 4
        devices.setdefault(one.number, one._replace(health="lost") if broken else one)
    return list(devices.values())


VENDOR = Vendor("nvidia", "NVIDIA", "GPU", read, masks=("CUDA_VISIBLE_DEVICES",))
