"""Kunlunxin: every layout of `xpu-smi` and `xpu_smi`, chosen by the output, and its two masks.

Both tables and `-q` show L3 cache in the same `used / total` shape as device memory.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from accel_doctor.facts.devices import Device, DeviceProcess
from accel_doctor.facts.vendors import Install, Run, SmiReading, Vendor
from accel_doctor.vendors.intel import is_intel
from accel_doctor.vendors.tables import (
    BUS,
    NUMBER,
    device,
    found,
    is_closed,
    number_in,
    plain_list,
    rows_of,
    with_cells,
    with_processes,
    with_readings,
)

# By number and not by class, which varies. Baidu's id also covers storage devices.
_MODELS = ("3684", "3685", "3686", "3687", "3688", "3689")
_MACHINE_ROW = rf'(?m)^[ \t]*({BUS})((?: \S+){{20}}) ("[^"\n]*"|\S+)(?: \S+){{10}}[ \t]*$'


def read(text: str) -> SmiReading | None:
    """None for anything that is not certainly Kunlunxin's, or that lists no device."""
    text = text.replace("\r", "")
    if is_intel(text):
        return None
    if "XPUSMI LOG" in text:
        reading = _details(text)
    elif start := re.search("XPU-SMI|XPU-RT Version|L3-Usage", text):
        reading = _table(text[start.start() :])
    elif "DevID" in text and "PCI Addr" in text:
        reading = _legacy_table(text)
    else:
        reading = _machine_readable(text)
        reading = reading if reading.devices else _listing(text)
    return reading if reading.devices else None


def _xpu(number: str, name: str | None, bus: str | None = None, memory: str = "") -> Device:
    one = device(number, name, bus, memory)
    return one._replace(reserved_mib=None if one.total_mib is None else 0, kind="XPU")


def _driver(text: str) -> str | None:
    return found(r"Driver Version\s*:\s*(\d[\d.]*)", text)


def _table(text: str) -> SmiReading:
    top, heading, bottom = text.partition("Processes:")
    lines, devices = rows_of(top), []
    for first, second in zip(lines, [*lines[1:], []]):
        title = re.fullmatch(rf"({NUMBER})\s+(.*?)\s+\S+", first[0])
        if title and len(first) > 1 and (bus := re.match(BUS, first[1])):
            one = _xpu(title[1], title[2], bus.group(), "".join(second[1:2]))
            devices.append(with_cells(one, " | ".join([*first[1:], *second])))
    rows = []
    for line in bottom.splitlines():  # the name may be blank, so only the two ends are read
        if row := re.match(rf"[\s|]*({NUMBER})\s+\S+\s+\S+\s+({NUMBER})\s", line):
            size = re.search(rf"\s({NUMBER})MiB[\s|]*$", line)
            rows.append((int(row[1]), DeviceProcess(int(row[2]), int(size[1]) if size else None)))
    closed = bool(heading) and is_closed(bottom)
    return SmiReading("table", _driver(top), with_processes(devices, rows, closed))


def _legacy_table(text: str) -> SmiReading:
    columns: list[str] = []
    devices, rows, serials = [], [], []
    for cells in rows_of(text):
        if cells[0] == "DevID":
            columns = cells
        row = dict(zip(columns, cells))
        if not re.fullmatch(NUMBER, row.get("DevID", "")):
            continue
        if "PCI Addr" in row:
            one = _xpu(row["DevID"], row.get("Model"), row["PCI Addr"], row.get("Memory", ""))
            numbers = (number_in(r"^(\d{1,3})\b", row.get(key, "")) for key in ("UseRate", "Temp"))
            one = with_readings(one, *numbers)
            health = "lost" if row.get("State") == "E" else one.health
            devices.append(one._replace(node=row.get("INODE"), health=health))
            serials += [row["SN"]] if "SN" in row else []
        elif re.fullmatch(NUMBER, row.get("PID", "")):
            # No filled row is on record, so a size counts only with its unit.
            size = re.fullmatch(rf"({NUMBER})\s*Mi?B", row.get("Memory", ""))
            process = DeviceProcess(int(row["PID"]), int(size[1]) if size else None)
            rows.append((int(row["DevID"]), process))
    listed = with_processes(devices, rows, "PROCESSES" in text)
    return SmiReading("legacy", _driver(text), listed, tuple(serials))


def _machine_readable(text: str) -> SmiReading:
    devices, serials = [], []
    for bus, middle, model in re.findall(_MACHINE_ROW, text):
        fields = [bus, *middle.split()]
        if re.fullmatch(NUMBER, fields[2]):  # field 1 is the board, which may have two devices
            one = _xpu(fields[2], model.strip('"'), bus, f"{fields[17]} / {fields[18]} MB")
            numbers = (number_in(r"^(\d{1,3})$", fields[position]) for position in (19, 4))
            devices.append(with_readings(one, *numbers))
            serials.append(fields[3])
    return SmiReading("numbers", None, tuple(devices), tuple(serials))


def _details(text: str) -> SmiReading:
    def value(block: str, key: str) -> str | None:
        return found(rf"{key}\s*:[ \t]*(.*)", block)

    devices = []
    serials: list[str] = []
    pieces = re.split(rf"(?m)^[ \t]*XPU ({BUS})[ \t]*$", text)
    for position, (bus, block) in enumerate(zip(pieces[1::2], pieces[2::2])):
        memory = block.partition("Memory Usage")[2].partition("L3 Usage")[0]
        minor = re.fullmatch(NUMBER, value(block, "Minor Number") or "")
        # The blocks carry no index. The minor stands in for it, and `-q` for all cards keeps order.
        number = minor.group() if minor and len(pieces) == 3 else str(position)
        pair = f"{value(memory, 'Used')} / {value(memory, 'Total')}"
        volatile = block.partition("Volatile")[2].partition("Aggregate")[0]
        one = with_readings(
            _xpu(number, value(block, "Product Name"), bus, pair),
            number_in(r"Xpu\s*:\s*(\d{1,3}) %", block),
            number_in(r"XPU Current Temp\s*:\s*(\d{1,3})", block),
            number_in(rf"Uncorrectable\s*:\s*({NUMBER})", volatile),
        )
        node = f"/dev/xpu{minor.group()}" if minor else None
        devices.append(one._replace(node=node, uuid=value(block, "XPU UUID")))
        serials += filter(None, [value(block, "Serial Number")])
    return SmiReading("details", _driver(text), tuple(devices), tuple(serials))


def _listing(text: str) -> SmiReading:
    devices = []
    for number, rest in re.findall(rf"(?m)^[ \t]*XPU ({NUMBER}):(.*)$", text):
        uuid, bus = re.search(r"GPU-[^\s)]+", rest), re.search(BUS, rest)
        name = re.split(rf"\(|GPU-|{BUS}", rest)[0].strip()
        one = _xpu(number, name, bus.group() if bus else None)
        devices.append(one._replace(uuid=uuid.group() if uuid else None))
    return SmiReading("list", None, tuple(devices))


def _ask(run: Run) -> dict[str, Any]:
    """Only -m and -q may ever be passed: -r resets a card, and -V sets its virtual functions."""
    runs = {"table": run()}
    if is_intel(runs["table"]["output"]):  # an unrelated tool of the same name: ask it no more
        return {}
    table = read(runs["table"]["output"])
    if runs["table"]["status"] == "ok" and not table:
        runs["numbers"] = run("-m")
    elif table and table.layout == "table" and len(table.devices) > 1:
        runs["details"] = run("-q")  # only this tells which node is which card's
        wanted = r"(?m)^(?:.*XPUSMI LOG.*|XPU \S+|\s+Minor Number.*)$"
        runs["details"]["output"] = "\n".join(re.findall(wanted, runs["details"]["output"]))
    # The older table's last column is a command line, and arguments stay out of reports.
    arguments = r"(?m)^(\|\s*\d+\s*\|\s*\d+\s*(?:\|[^|\n]*){3}\|\s*[^\s|]*).*$"
    runs["table"]["output"] = re.sub(arguments, r"\1 |", runs["table"]["output"])
    return runs


def _select(indices: Sequence[int], masks: Mapping[str, str]) -> list[int] | None:
    values = {value.replace(" ", "") for value in masks.values()}
    if not values or "" in values:
        return [] if values else list(indices)
    return plain_list(values.pop(), indices) if len(values) == 1 else None


def _misfit(install: Install) -> str | None:
    return (
        None
        if install.backend == "xmlir"
        else "torch_xmlir, which connects torch to them, is not installed."
    )


VENDOR = Vendor(
    name="kunlunxin",
    title="Kunlunxin",
    kind="XPU",
    read=read,
    ask=_ask,
    is_card=lambda card: card.vendor in ("1d22", "2057") and card.device in _MODELS,
    card_node=r"/dev/xpu\d+",
    control_nodes=("/dev/xpuctrl",),
    modules=("kunlun", "xpu_driver"),
    files={
        "loaded": ("/proc/kunlun", "/proc/xpu"),
        "version": ("/proc/kunlun/version", "/proc/xpu/version"),
        "probe_error": ("/proc/xpu/probe_error",),
    },
    pretended_driver="515.58",  # what the tool prints when it meets the bundled stand-in for CUDA
    masks=("XPU_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    masks_must_agree=True,
    masks_by_position=False,
    select=_select,
    mask_rules=(
        "Items are the indices in xpu-smi's table, with plain commas. They are not the N of "
        "/dev/xpuN.",
        "If this or CUDA_VISIBLE_DEVICES is set but blank, Paddle sees no XPU.",
        "CUDA_VISIBLE_DEVICES selects the same cards under torch_xmlir. Give both the same list.",
    ),
    device_prefix="xpu",
    misfit=_misfit,
    own_torch="Kunlunxin's own torch with its xpytorch installer, or use its container image",
)
