"""Huawei Ascend: `npu-smi info`, and the CPU build of torch with `torch_npu`.

Sources: Ascend/pytorch's README; vllm-project/vllm-ascend's installation guide and FAQ.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from accel_doctor.facts.devices import DeviceProcess
from accel_doctor.facts.health import Readings
from accel_doctor.facts.vendors import Install, SmiReading, Vendor
from accel_doctor.vendors.tables import (
    BUS,
    NUMBER,
    Rows,
    device,
    found,
    number_in,
    plain_list,
    rows_of,
    with_processes,
)

_MODELS = ("d100", "d500", "d801", "d802", "d803")  # Huawei's id also covers network cards


def read(text: str) -> SmiReading | None:
    if not re.search(r"npu-smi \d|AICore\(%\)", text):
        return None
    top, heading, bottom = text.partition("Process id")
    lines, chips = rows_of(top), {}
    for first, second in zip(lines, lines[1:]):
        title = re.fullmatch(rf"({NUMBER})\s+(\S.*)", first[0])
        chip = re.fullmatch(rf"({NUMBER})(?:\s+({NUMBER}))?", second[0])
        if not (title and chip and len(first) == len(second) == 3):
            continue
        if re.fullmatch("[A-Za-z]{2,}", first[1]) and re.fullmatch(rf"{BUS}|NA", second[1]):
            # The last pair is HBM, where there is any.
            one = device(chip[2] or title[1], title[2], found(f"({BUS})", second[1]), second[2])
            # Power, which may be no number, comes before the temperature.
            readings = Readings(
                utilization=number_in(r"^(\d{1,3})\s", second[2]),
                temperature=number_in(r"^\S+\s+(\d{1,3})\b", first[2]),
                condition=first[1],
            )
            one = one._replace(readings=readings)
            health = "lost" if first[1] == "Critical" else one.health
            chips[f"{title[1]} {chip[1]}"] = one._replace(health=health, reserved_mib=0)
    rows: Rows = [
        (chips[place].number, DeviceProcess(int(row[1]), int(row[3])))
        for row in rows_of(bottom)
        if len(row) == 4 and (place := " ".join(row[0].split())) in chips
        if re.fullmatch(f"{NUMBER} {NUMBER}", f"{row[1]} {row[3]}")
    ]
    whole = bool(heading and re.search(r"=\+\W*$", bottom.rpartition("|")[2][:200], re.M))
    listed = with_processes(chips.values(), rows, whole)
    driver = found(r"npu-smi \S+ +Version: *(\d[\w.]*)", text)
    return SmiReading("table", driver, listed, rows=tuple(rows)) if chips else None


def _select(indices: Sequence[int], values: Mapping[str, str]) -> list[int] | None:
    if (mask := values.get("ASCEND_RT_VISIBLE_DEVICES")) is None:
        return list(indices)
    chosen = plain_list(mask, indices)
    return chosen if chosen and chosen == sorted(chosen) else None


def _misfit(install: Install) -> str | None:
    # A CUDA build beside torch_npu is wasteful, but not known to fail.
    fits = "torch_npu" in install.modules and install.backend in ("cpu", "cuda")
    return None if fits else "They need the CPU build of torch, with torch_npu of the same version."


VENDOR = Vendor(
    name="ascend",
    title="Ascend",
    kind="NPU",
    read=read,
    named=r"(?i)\bAscend ?\d{3}|\b910B\d?\b",
    ask=lambda run: {"table": run("info")},
    is_card=lambda card: card.vendor == "19e5" and card.device in _MODELS,
    card_node=r"/dev/davinci\d+",
    control_nodes=("/dev/davinci_manager", "/dev/devmm_svm", "/dev/hisi_hdc"),
    modules=("drv_pcie_host",),
    files={"version": ("/usr/local/Ascend/driver/version.info",)},
    container_options=("--volume=/usr/local/Ascend/driver:/usr/local/Ascend/driver:ro",),
    idle_mib=4500,
    masks=("ASCEND_RT_VISIBLE_DEVICES",),
    select=_select,
    mask_rules=(
        "Items count the chips that are here from 0, in ascending order. They are not the NPU ids "
        "of npu-smi's table.",
        "ASCEND_VISIBLE_DEVICES is another variable, which only the container runtime reads.",
    ),
    device_prefix="npu",
    torch_type="npu",
    misfit=_misfit,
    torch_flavour="cpu",
    torch_plugin="torch-npu",
    other_frameworks={"paddle": "the CPU build of Paddle, with paddle-custom-npu"},
)
