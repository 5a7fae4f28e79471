"""Splits pasted `nvidia-smi -q`, as text or as XML, into the values of each GPU.

A paste has lost its indentation, and is often cut. So a value is known by its key and by the last
heading above it, and XML is read tag by tag, since a parser would refuse a part of a document.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from accel_doctor.api import pattern
from accel_doctor.facts.health import MOST_GPUS
from accel_doctor.facts.tickets import Ticket
from accel_doctor.vendors.tables import BUS

# Each heading, with its tag.
_HEADINGS = {
    "PCIe Generation": "pcie_gen",
    "Link Width": "link_widths",
    "Bridge Chip": "pci_bridge_chip",
    "FB Memory Usage": "fb_memory_usage",
    "BAR1 Memory Usage": "bar1_memory_usage",
    "Utilization": "utilization",
    "Volatile": "volatile",
    "Aggregate": "aggregate",
    "Single Bit": "single_bit",
    "Double Bit": "double_bit",
    "Retired Pages": "retired_pages",
    "Remapped Rows": "remapped_rows",
    "Clocks": "clocks",
    "Applications Clocks": "applications_clocks",
    "Max Clocks": "max_clocks",
    "Max Customer Boost Clocks": "max_customer_boost_clocks",
    "Module Power Readings": "module_power_readings",
    "Fabric": "fabric",
}
_WITHIN_A_COUNTER = ("Single Bit", "Double Bit")
_COUNTS = {
    "DRAM Uncorrectable": "dram_uncorrectable",
    "SRAM Uncorrectable": "sram_uncorrectable",
    "SRAM Uncorrectable Parity": "sram_uncorrectable_parity",
    "SRAM Uncorrectable SEC-DED": "sram_uncorrectable_secded",
}
# Each key, with its tags, under the headings where it means what we take it for.
_KEYS: dict[tuple[str, ...], dict[str, str]] = {
    (): {
        "Attached GPUs": "attached_gpus",
        "Product Name": "product_name",
        "Minor Number": "minor_number",
        "GPU Recovery Action": "gpu_recovery_action",
        "Reset Required": "reset_required",
        "Drain and Reset Recommended": "drain_and_reset_recommended",
        "Idle": "reason_gpu_idle",
        "SW Power Cap": "reason_sw_power_cap",
        "HW Slowdown": "reason_hw_slowdown",
        "HW Thermal Slowdown": "reason_hw_thermal_slowdown",
        "HW Power Brake Slowdown": "reason_hw_power_brake_slowdown",
        "SW Thermal Slowdown": "reason_sw_thermal_slowdown",
        "SRAM Threshold Exceeded": "sram_threshold_exceeded",
        "Channel Repair Pending": "channel_repair_pending",
        "TPC Repair Pending": "tpc_repair_pending",
        "Unrepairable Memory": "unrepairable_memory",
        "Pending Page Blacklist": "pending_blacklist pending_retirement",
        "Remapping Failure Occurred": "remapped_row_failure",
        "GPU Current Temp": "gpu_temp",
        "Current Power Limit": "current_power_limit",
        "Enforced Power Limit": "enforced_power_limit",
        "Default Power Limit": "default_power_limit",
    },
    ("PCIe Generation", "Link Width"): {
        "Max": "max_link_gen max_link_width",
        "Current": "current_link_gen current_link_width",
    },
    ("FB Memory Usage",): {"Total": "total", "Used": "used"},
    ("Utilization",): {"Gpu": "gpu_util", "GPU": ""},
    ("Volatile", "Aggregate"): _COUNTS,
    ("Volatile Double Bit", "Aggregate Double Bit"): {"Total": "total"},
    ("Retired Pages",): {"Single Bit ECC": "", "Double Bit ECC": "", "Pending": ""},
    ("Remapped Rows",): {
        "Uncorrectable Error": "remapped_row_unc",
        "Pending": "remapped_row_pending",
    },
    ("Clocks", "Max Clocks"): {"SM": "sm_clock"},
    ("Fabric",): {
        "State": "state",
        "Status": "status",
        "Summary": "summary",
        "Bandwidth": "bandwidth",
        "Route Recovery in progress": "route_recovery_in_progress",
        "Route Unhealthy": "route_unhealthy",
        "Access Timeout Recovery": "access_timeout_recovery",
    },
}
_TAGGED = [*_HEADINGS.items(), *(item for keys in _KEYS.values() for item in keys.items())]
_NAMES = {tag: name for name, tags in _TAGGED for tag in tags.split()}
_ANY_KEY = "|".join(dict.fromkeys(key for keys in _KEYS.values() for key in keys))
_VALUE = r"[\w./ ()%-]{1,60}"
LINE = pattern(
    rf"^(?:GPU (?P<bus>{BUS})|(?P<heading>{'|'.join(_HEADINGS)})|"
    rf"(?P<key>{_ANY_KEY}) ?: ?(?P<value>{_VALUE}))$|"
    rf'<gpu id="(?P<id>{BUS})|<(?:clocks_\w{{5,8}}_)?(?P<tag>{"|".join(_NAMES)})>'
    rf"(?:(?P<text>{_VALUE})</)?",
    *dict.fromkeys(name.split()[0] for name, _ in _TAGGED),
    *dict.fromkeys(f"<{tag.partition('_')[0]}" for tag in _NAMES),
)
# Without one of these, the text has none of nvidia-smi's sections that can show a fault.
_MARKS = (
    *("NVSMI LOG", "<gpu", "<ecc_", "<remapped_", "<clocks_", "<fabric", "GPU 0000", "ECC Errors"),
    *("Volatile", "Remap", "Retired Pages", "Slowdown", "Recovery Action", "Reset Re", "Fabric"),
    *("Repair Pending", "SRAM Threshold", "Unrepairable", "Page Blacklist", "Link Width"),
)


Block = dict[str, list[str]]  # every value that each key was given


class Query(NamedTuple):
    """`gpus` has by bus id, or by "" before the first, a block for each time that it was pasted."""

    attached: int | None
    gpus: dict[str, list[Block]]


def may_be_in(text: str) -> bool:
    return any(mark in text for mark in _MARKS) and "XPUSMI LOG" not in text


def read_query(ticket: Ticket) -> Query:
    attached, bus_id, heading = None, "", ""
    gpus: dict[str, list[Block]] = {}
    under_the_heading: set[str] = set()
    for kind, name, value in _tokens(ticket) if may_be_in(ticket.text) else ():
        if kind == "gpu" and len(gpus) == MOST_GPUS:
            break
        if kind != "value":
            under_the_heading.clear()
        elif name in under_the_heading and heading.startswith("Volatile"):
            heading = ""  # The next heading was cut out, and these may be the lifetime's counts.
        under_the_heading.add(name)
        if kind == "gpu":
            bus_id, heading = name.lower()[-12:], ""
            gpus.setdefault(bus_id, []).append({})
        elif kind == "heading" and name in _WITHIN_A_COUNTER:
            heading = f"{heading.partition(' ')[0]} {name}"
        elif kind == "heading":
            heading = name
        elif name == "Attached GPUs":
            attached = int(value) if value.isdecimal() else None
        elif path := _path(heading, name):
            gpus.setdefault(bus_id, [{}])[-1].setdefault(path, []).append(value)
    return Query(attached, gpus)


def _tokens(ticket: Ticket) -> Iterator[tuple[str, str, str]]:
    for match in ticket.matches(LINE):
        name = match["heading"] or match["key"] or _NAMES.get(match["tag"], "")
        if bus_id := match["bus"] or match["id"]:
            yield "gpu", bus_id, ""
        elif name in _HEADINGS:
            yield "heading", name, ""
        elif value := match["value"] or match["text"]:
            yield "value", name, value.strip()


def _path(heading: str, key: str) -> str:
    """The heading and the key, or the key alone if it needs no heading, or nothing."""
    if key in _KEYS[()]:
        return "" if heading == "Module Power Readings" and "Power Limit" in key else key
    is_known = any(heading in headings and key in keys for headings, keys in _KEYS.items())
    return f"{heading}/{key}" if is_known else ""
