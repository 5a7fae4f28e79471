"""AMD: `amd-smi`, the older `rocm-smi`, and ROCm's two masks.

Sources: ROCm's install guide and its page on GPU isolation; the ROCr runtime.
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
    leading,
    mib,
    number_in,
    rows_of,
    with_processes,
    with_readings,
)

_SIZE = r"(\d{1,9}(?:\.\d+)?) ([KMG]?B)\b"
_DEGREES = r"(?<![\w.])(\d{1,3})(?:\.\d)? ?°?[Cc]\b"
_MONITORED = ("GFX_UTIL", "GPU_TEMP", "DOUBLE_ECC")
# Vega 20, Instinct and Navi. Processors' own graphics have other numbers.
_COMPUTE_MODELS = ("66a", "73", "74", "75")


def read(text: str) -> SmiReading | None:
    rows: Rows = []
    if re.search(r"AMD-SMI \d", text):
        top, _, bottom = text.partition("Processes:")
        devices = _summary(top)
        rows = _processes(bottom, rf"(?m)^[| ]*({NUMBER}) +({NUMBER}) (.*)", position=1)
    elif "VRAM_USED" in text:
        top, _, bottom = text.partition("PROCESS INFO")
        devices = (
            _monitor(top[top.rfind("\n", 0, top.index("VRAM_USED")) + 1 :])
            if "VRAM_USED" in top
            else []
        )
        rows = _processes(bottom, rf"(?m)^ *({NUMBER}) +\S+ +({NUMBER}) (.*)", position=2)
    elif '"card0"' in text:
        pieces = re.split(rf'"card({NUMBER})" ?:', text)
        devices = [_card(number, block) for number, block in zip(pieces[1::2], pieces[2::2])]
    elif "ROCm System Management Interface" in text:
        devices = _rocm_text(text)
    else:
        return None
    driver = found(r'(?:amdgpu version:|Driver version"?:) *"?(\d[\w.-]*)', text)
    # Its list leaves out what draws the screen, so it never explains all the memory.
    listed = with_processes(devices, rows, complete=False)
    serials = tuple(re.findall(r'"(?:Serial Number|Unique ID)": "(\w{6,})"', text))
    return SmiReading("table", driver, listed, serials, tuple(rows)) if devices else None


def _summary(text: str) -> list[Device]:
    lines = rows_of(text)
    return [
        with_readings(
            device(number[0], title[2], title[1], second[-1]),
            number_in(r"^(\d{1,3}) %", second[-1]),
            number_in(_DEGREES, first[-1]),
            number_in(rf"^(?:\d+ %|N/A) +(?:\d+ \S?C|N/A) +({NUMBER}) ", first[-1]),
        )
        for first, second in zip(lines, lines[1:])
        if (title := re.fullmatch(rf"({BUS})\s+(.*)", first[0]))
        and (number := re.match(NUMBER, second[0]))
    ]


def _monitor(text: str) -> list[Device]:
    devices, columns = [], text.partition("\n")[0].split()[1:]
    for number, rest in re.findall(rf"(?m)^ *({NUMBER}) +(.*)", text):
        if len(sizes := re.findall(_SIZE, rest)) == 2:
            used, total = (int(mib(*size)) for size in sizes)
            cells = re.findall(r"(?<!\S)(?:N/A|\d{1,9}(?:\.\d+)?)(?!\S)", rest)  # less their units
            row = dict(zip(columns, cells)) if len(columns) == len(cells) else {}
            numbers = (number_in(r"^(\d+)", row.get(name, "")) for name in _MONITORED)
            devices.append(
                with_readings(device(number, None, memory=f"{used} / {total}"), *numbers)
            )
    return devices


def _processes(text: str, pattern: str, position: int) -> Rows:
    rows = []
    for number, pid, rest in re.findall(pattern, text):
        sizes = re.findall(_SIZE, rest)
        size = int(mib(*sizes[position])) if len(sizes) > position else None
        rows.append((int(number), DeviceProcess(int(pid), size)))
    return rows


def _card(number: str, block: str) -> Device:
    def value(key: str) -> str | None:
        return found(rf'(?i){key}"?:\s*"?([^"\n]+)', block)

    one = device(number, value("Device Name") or value("Card series"), found(f"({BUS})", block))
    one = with_readings(
        one,
        number_in(r"^(\d{1,3})\b", value(r"GPU use \(%\)") or ""),
        number_in(r"^(\d{1,3})\b", value(r"Temperature \(Sensor junction\) \(C\)") or ""),
    )
    used, total = (value(rf"VRAM Total {word}Memory \(B\)") or "" for word in ("Used ", ""))
    if re.fullmatch(r"\d{1,18} \d{1,18}", f"{used} {total}"):
        return one._replace(used_mib=int(used) >> 20, total_mib=int(total) >> 20)
    return one


def _rocm_text(text: str) -> list[Device]:
    blocks: dict[str, list[str]] = {}
    for number, line in re.findall(rf"(?m)^ *GPU\[({NUMBER})\](.*)", text):
        blocks.setdefault(number, []).append(line)
    concise = re.findall(rf"(?m)^ *({NUMBER}) (.*%) *$(?:\n *([A-Za-z].*))?", text)
    cards = [_card(number, "\n".join(lines)) for number, lines in blocks.items()]
    return cards or [
        with_readings(
            device(number, name.strip()), number_in(r" (\d{1,3})%$", row), number_in(_DEGREES, row)
        )
        for number, row, name in concise
    ]


def _ask(run: Run) -> dict[str, Any]:
    runs = {"table": run()}
    if "ROCm System Management" in runs["table"]["output"]:
        options = ("--showproductname", "--showmeminfo", "vram", "--showbus", "--showdriverversion")
        return {"numbers": run(*options, "--showtemp", "--showuse", "--json"), **runs}
    if runs["table"]["status"] in ("ok", "failed") and not read(runs["table"]["output"]):
        runs["numbers"] = run("monitor", "-t", "-u", "-e", "-v")  # before ROCm 7 it prints its help
    return runs


def _is_card(card: PciDevice) -> bool:
    return card.vendor == "1002" and card.device.startswith(_COMPUTE_MODELS)


def _select(indices: Sequence[int], values: Mapping[str, str]) -> list[int] | None:
    second = values.get("HIP_VISIBLE_DEVICES", values.get("CUDA_VISIBLE_DEVICES"))
    chosen = list(indices)
    for value in values.get("ROCR_VISIBLE_DEVICES"), second:
        if value is not None and "GPU-" in value:  # the tools that we ask show no UUID
            return None
        if value is not None:
            chosen = [chosen[position] for position in leading(value, range(len(chosen)))]
    return chosen


def _misfit(install: Install) -> str | None:
    return None if install.backend == "rocm" else "Only a ROCm build can."


VENDOR = Vendor(
    name="amd",
    title="AMD",
    kind="GPU",
    read=read,
    named=r"(?i)\bRX ?[5-9]\d{2,3}|Radeon(?!.{0,20}(?:Graphics|Gfx))|Instinct|\bMI[1-3]\d\dX?\b|"
    r"\bgfx\d{3,4}|AMD GPU",
    ask=_ask,
    is_card=_is_card,
    card_node=r"/dev/dri/renderD\d+",
    control_nodes=("/dev/kfd",),
    modules=("amdgpu",),
    files={"version": ("/sys/module/amdgpu/version",)},
    card_files={
        "name": "product_name",
        "used": "mem_info_vram_used",
        "total": "mem_info_vram_total",
    },
    container_options=("--group-add=video",),
    makes_display_gpus=True,
    masks=("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
    select=_select,
    mask_rules=(
        "ROCR_VISIBLE_DEVICES filters first, by indices and GPU- UUIDs in any mix. A bad or "
        "repeated "
        "item ends the list, and keeps what came before.",
        "HIP_VISIBLE_DEVICES then counts among what is left, so setting both to 2,3 leaves none.",
        "CUDA_VISIBLE_DEVICES stands in when HIP_VISIBLE_DEVICES is unset. torch calls them "
        "cuda:N.",
    ),
    misfit=_misfit,
    torch_flavour="rocm",
    backend="rocm",
    other_frameworks={
        "tensorflow": "the tensorflow-rocm that AMD builds for your ROCm release",
        "jax": "the JAX plugin that AMD builds for your ROCm release",
    },
)
