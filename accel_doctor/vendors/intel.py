"""Intel: `xpu-smi` 1.x and 2.x, and Level Zero's mask.

Sources: intel/xpumanager's guides; PyTorch's note on getting started with XPU.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from accel_doctor.facts.devices import Device, DeviceProcess
from accel_doctor.facts.host import PciDevice
from accel_doctor.facts.vendors import Install, Run, SmiReading, Vendor
from accel_doctor.vendors.tables import (
    BUS,
    NUMBER,
    Rows,
    device,
    found,
    number_in,
    plain_list,
    rows_of,
    with_cells,
    with_processes,
    with_readings,
)

_DISCRETE_MODELS = ("56", "0bd", "0b6", "e2")  # Arc A and Flex, Max, Arc B
_PS_HEADING = r"PID +Command +DeviceID +SHR +MEM"
_MOST_ASKED = 16


def is_intel(text: str) -> bool:
    marks = (
        r'Intel XPU|Device ID *\| *Device Information|"device_list"|Level Zero|GPU Memory Used '
        r"\(MiB\)"
    )
    return bool(re.search(rf"{marks}|{_PS_HEADING}", text))


def read(text: str) -> SmiReading | None:
    if not is_intel(text):
        return None
    top, _, bottom = text.partition("Processes:")
    devices = _summary(top) if "Intel XPU-SMI v" in text else _discovered(text)
    rows: Rows = [
        (int(number), DeviceProcess(int(pid), int(size)))
        for number, pid, size in re.findall(
            rf"(?m)^[| ]*({NUMBER}) +({NUMBER}) .* ({NUMBER}) MiB", bottom
        )
    ]
    for listing in re.split(_PS_HEADING, text)[1:2]:
        pattern = rf"(?m)^ *({NUMBER}) .* ({NUMBER}) +\d+ +(\d{{1,15}}) *$"
        rows += [
            (int(n), DeviceProcess(int(p), int(kb) >> 10))
            for p, n, kb in re.findall(pattern, listing)
        ]
    driver = found(r"(?:\| *Driver Version|XPU-SMI v[\d.]+ +Driver|KMD Version): *([\w.-]+)", text)
    serials = tuple(re.findall(r"Serial Number: (?!unknown)(\w+)", text))
    listed = with_processes(devices, rows, complete=False)  # shared buffers count twice, or never
    return SmiReading("table", driver, listed, serials, tuple(rows)) if devices or rows else None


def _summary(text: str) -> list[Device]:
    lines, devices = rows_of(text), []
    for position, first in enumerate(lines):
        title = re.fullmatch(rf"({NUMBER})\s+(.*?)\s+\S+", first[0])
        if title and len(first) > 1 and (bus := re.match(BUS, first[1])):
            name, memory = title[2], ""
            for row in lines[position + 1 : position + 4]:
                if memory := "".join(row[1:2]):
                    break
                name += f" {row[0]}"
            cells = [cell for row in lines[position : position + 4] for cell in row]
            one = device(title[1], name.strip(), bus.group(), memory)
            devices.append(with_cells(one, " | ".join(cells[1:])))
    return devices


def _discovered(text: str) -> list[Device]:
    """`discovery` and `stats`, as tables or JSON. Several of them may describe one device."""
    starts = (
        rf'(?m)(?:"device_id": *|^ *\| *Device ID *\| *|^ *\| *(?={NUMBER} *\| *Device ))({NUMBER})'
    )
    pieces = re.split(starts, text)
    blocks: dict[str, str] = {}
    for number, block in zip(pieces[1::2], pieces[2::2]):
        blocks[number] = blocks.get(number, "") + block
    devices = []
    for number, block in blocks.items():
        name = found(r'(?:Device Name:|"device_name": *")([^|"\n]+)', block)
        total = found(rf"Memory Physical Size: *({NUMBER})", block)
        used = found(rf"GPU Memory Used \(MiB\) *\| *({NUMBER})", block)
        errors = re.findall(rf"(?:Cache|Mem) Errors Uncorrectable *\| *({NUMBER})", block)
        one = with_readings(
            device(number, name, found(f"({BUS})", block)),
            number_in(r"(?:% utilization of|GPU Utilization \(%\)) *\| *(\d{1,3})", block),
            number_in(r"GPU Core Temperature \(C\) *\| *(\d{1,3})", block),
            sum(map(int, errors)) if errors else None,
        )
        devices.append(
            one._replace(
                total_mib=int(total) if total else None, used_mib=int(used) if used else None
            )
        )
    return devices


def _ask(run: Run) -> dict[str, Any]:
    first = run()
    if not is_intel(first["output"]):  # Kunlunxin's tool has the same name, and other options
        return {"table": first} if first["status"] in ("timeout", "crashed") else {}
    if read(first["output"]):
        return {"table": first}
    listing = run("discovery")  # 1.x prints its help when given no command
    devices = reading.devices[:_MOST_ASKED] if (reading := read(listing["output"])) else ()
    asked = [
        (command, "-d", str(one.number)) for one in devices for command in ("discovery", "stats")
    ]
    processes = [("ps",)] if devices else []
    outputs = [run(*options)["output"] for options in (*asked, *processes)]
    return {"table": {**listing, "output": "\n".join([listing["output"], *outputs])}}


def _is_card(card: PciDevice) -> bool:
    return (
        card.vendor == "8086"
        and card.device_class[:2] == "03"
        and card.device.startswith(_DISCRETE_MODELS)
    )


def _select(indices: Sequence[int], values: Mapping[str, str]) -> list[int] | None:
    if "ONEAPI_DEVICE_SELECTOR" in values:
        return None
    mask = values.get("ZE_AFFINITY_MASK", "")
    chosen = plain_list(mask, indices) if mask else list(indices)
    return chosen and sorted(chosen)


def _misfit(install: Install) -> str | None:
    fits = install.backend == "xpu" or "intel_extension_for_pytorch" in install.modules
    return None if fits else "Only an XPU build can."


VENDOR = Vendor(
    name="intel",
    title="Intel",
    kind="GPU",
    read=read,
    named=r"\bArc(?:\(TM\))? [AB]\d{3}|Data Center GPU (?:Max|Flex)",
    ask=_ask,
    is_card=_is_card,
    card_node=r"/dev/dri/renderD\d+",
    modules=("xe", "i915"),
    makes_display_gpus=True,
    masks=("ZE_AFFINITY_MASK", "ONEAPI_DEVICE_SELECTOR"),
    select=_select,
    mask_rules=(
        "ZE_AFFINITY_MASK is a comma list of device or device.tile.",
        "Under ZE_FLAT_DEVICE_HIERARCHY=FLAT, the default, each tile counts as a device.",
        "ONEAPI_DEVICE_SELECTOR, such as level_zero:0, then filters and orders what is left.",
    ),
    device_prefix="xpu",
    torch_type="xpu",
    misfit=_misfit,
    torch_flavour="xpu",
)
