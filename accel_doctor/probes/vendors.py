"""The kernel state, device nodes and tool of each vendor that has left a mark on this machine."""

from __future__ import annotations

import os
import sys
from functools import cache, partial

from accel_doctor.api import Context, Json, probe
from accel_doctor.facts.host import PciBus, PciDevice
from accel_doctor.facts.vendors import Vendor
from accel_doctor.probes.files import names_in, paths_under, read_text
from accel_doctor.probes.host import PCI, device_nodes
from accel_doctor.vendors import MARKS, vendor


@probe("vendors", patience="unlimited")
def vendors(context: Context, bus: PciBus | None) -> Json:
    @cache  # Two vendors' tools share a name, and it is run only once.
    def run(*argv: str) -> Json:
        return context.run_tool(argv, keep_bytes=400_000, limit="driver")

    on_bus = bus.devices if bus else ()
    captures = {}
    for name, marks in MARKS.items():
        if marks.system not in ("", sys.platform):
            continue
        tools = {os.path.realpath(path): path for path in map(context.which, marks.tools) if path}
        has_nodes = marks.node_prefix and paths_under(marks.node_prefix)
        if not (tools or has_nodes or any(card.vendor in marks.pci_vendors for card in on_bus)):
            continue
        this_vendor, runs = vendor(name), dict[str, Json]()
        for tool in tools.values():
            runs = this_vendor.ask(partial(lambda *argv: dict(run(*argv)), tool)) or runs
            if any(
                result["status"] == "timeout" or this_vendor.read(result["output"])
                for result in runs.values()
            ):
                break
        captures[name] = {
            **_kernel(context, this_vendor, list(filter(this_vendor.is_card, on_bus))),
            **_tool_results(this_vendor, runs),
        }
    return captures


def _kernel(context: Context, this_vendor: Vendor, cards: list[PciDevice]) -> Json:
    def first_text(kind: str) -> str:
        return next(
            filter(None, (read_text(path, 1000) for path in this_vendor.files.get(kind, ()))), ""
        )

    folders = {card.address: f"{PCI}/{card.address}" for card in cards}
    sysfs = {
        address: {
            **{
                field: read_text(f"{folder}/{name}", 200)
                for field, name in this_vendor.card_files.items()
            },
            "nodes": [f"/dev/dri/{name}" for name in names_in(f"{folder}/drm") if "render" in name],
        }
        for address, folder in folders.items()
    }
    # Every GPU has a render node, so only these cards' nodes count where sysfs names them.
    own = [path for card in sysfs.values() for path in card["nodes"]]
    pattern = "|".join([*(own or [this_vendor.card_node]), *this_vendor.control_nodes])
    marks = (
        *(f"/sys/module/{module}" for module in this_vendor.modules),
        *this_vendor.files.get("loaded", ()),
    )
    return {
        "module_loaded": any(map(os.path.exists, marks)),
        "version": first_text("version").partition("\n")[0],
        "probe_error": first_text("probe_error"),
        "nodes": device_nodes(context, pattern),
        "cards": sysfs,
    }


def _tool_results(this_vendor: Vendor, runs: Json) -> Json:
    readings = [reading for run in runs.values() if (reading := this_vendor.read(run["output"]))]
    return {  # The two lists tell redaction what to look for in the text.
        "runs": runs,
        "serial": [serial for reading in readings for serial in reading.serials],
        "uuid": [device.uuid for reading in readings for device in reading.devices if device.uuid],
    }
