"""Finds who holds the device nodes, and gathers what a verdict on each of them needs."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterable

from accel_doctor.api import Context, Json, Outcome, probe
from accel_doctor.facts.devices import Inventory
from accel_doctor.facts.processes import NodeScan
from accel_doctor.probes import procfs
from accel_doctor.probes.files import paths_under
from accel_doctor.probes.process_records import record
from accel_doctor.vendors import NODE_PREFIXES

# Below this, a gap between a device's total and its processes is rounding.
_WORTH_EXPLAINING_MIB = 64


@probe("node_scan")
def node_scan(context: Context) -> Json | Outcome:
    """`ps` and `reclaim` always scan, so they do it while the driver is being asked."""
    if context.request.command == "run" or sys.platform != "linux" or not procfs.available():
        return Outcome.not_applicable("the scan waits for the driver's answer")
    prefixes = tuple(filter(paths_under, NODE_PREFIXES))
    nodes, denied = _nodes_held(procfs.pids(), prefixes) if prefixes else ({}, 0)
    return {"nodes": [[pid, held] for pid, held in nodes.items() if held], "denied": denied}


@probe("holders")
def holders(
    context: Context, inventories: list[Inventory], scan: NodeScan | None
) -> Json | Outcome:
    if not inventories:
        return Outcome.not_applicable("there is no accelerator")
    if sys.platform != "linux":
        return {**_from_lsof({}), "scanned": False, "unsupported": True}
    prefixes = tuple(inventory.node_prefix for inventory in inventories if inventory.node_prefix)
    if not procfs.available():
        found = _ask_lsof(context, prefixes)
        return Outcome.undetermined("/proc cannot be read") if found is None else _from_lsof(found)
    devices = [device for inventory in inventories for device in inventory.devices]
    listed = {process.pid for device in devices for process in device.processes}
    processes = {pid: seen for pid in listed if (seen := procfs.stat(pid))}
    nodes, _ = _nodes_held(processes, prefixes)
    unexplained = any(
        (device.used_mib or 0)
        - sum(p.memory_mib or 0 for p in device.processes if nodes.get(p.pid))
        > _WORTH_EXPLAINING_MIB
        for device in devices
    )
    # The scan reads every process's memory map, so `run` skips it when nothing needs explaining.
    if not scan and unexplained:
        scan = NodeScan(*_nodes_held(procfs.pids(), prefixes))
    nodes, denied = ({**scan.nodes, **nodes}, scan.denied) if scan else (nodes, 0)
    if denied and _lsof_is_privileged(context):
        for pid, told in (_ask_lsof(context, prefixes) or {}).items():
            nodes.setdefault(pid, told["nodes"])
    holding = {pid for pid, held in nodes.items() if any(n.startswith(prefixes) for n in held)}
    found_now = filter(None, map(procfs.stat, sorted(listed | holding)))
    records = {
        process.pid: entry
        for process in found_now
        if (entry := record(process)) and os.getpid() not in (process.pid, *entry["ancestors"])
    }
    for pid in listed & set(records):
        records[pid]["framework"] = _greedy_framework(pid)
    for pid, entry in records.items():
        entry["nodes"] = nodes.get(pid)
    if unexplained and holding - listed:
        from accel_doctor.probes.inheritance import examine_unlisted

        examine_unlisted(records, listed)
    return {
        "processes": list(records.values()),
        "unseen": sorted(pid for pid in listed - set(processes) if procfs.is_hidden(pid)),
        "scanned": bool(scan),
        "denied": denied,
        "hidden": procfs.hides_other_users(),
    }


def _nodes_held(pids: Iterable[int], prefixes: tuple[str, ...]) -> tuple[dict[int, list[str]], int]:
    """Nodes are matched by path: vendors share a major number, and containers renumber nothing."""
    nodes, denied = {}, 0
    for pid in pids:
        try:
            nodes[pid] = procfs.files_under(pid, prefixes)
        except PermissionError:
            denied += bool(procfs.stat(pid))  # a kernel thread or a zombie holds nothing
        except OSError:  # it has ended
            continue
    return nodes, denied


def _greedy_framework(pid: int) -> str | None:
    """A torch job that logs to TensorBoard loads TensorFlow too, and leaves its GPU part alone."""
    maps = procfs.read_or_empty(pid, "maps")
    marks = {b"/libtorch_cuda": None, b"/jax_plugins/": "jax", b"/libtensorflow_": "tensorflow"}
    return next((name for mark, name in marks.items() if mark in maps), None)


def _lsof_is_privileged(context: Context) -> bool:
    """An ordinary lsof reads the same /proc as we do, and is denied the same."""
    path = context.which("lsof")
    try:
        raised = bool(path and os.stat(path).st_mode & (stat.S_ISUID | stat.S_ISGID))
        return raised or bool(path and "security.capability" in os.listxattr(path))
    except OSError:
        return False


def _ask_lsof(context: Context, prefixes: tuple[str, ...]) -> dict[int, Json] | None:
    paths = paths_under(*prefixes)
    lsof = context.which("lsof")
    if not lsof or not paths:
        return None
    result = context.run_tool([lsof, "-nPw", "-F", "pcun", "--", *paths], keep_bytes=4_000_000)
    found: dict[int, Json] = {}
    entry: Json = {"nodes": []}
    for field, value in ((line[:1], line[1:]) for line in result["output"].splitlines()):
        if field == "p" and value.isdigit():
            entry = found.setdefault(int(value), {"pid": int(value), "nodes": []})
        elif field == "c":
            entry["name"] = value
        elif field == "u" and value.isdigit():
            entry["uid"] = int(value)
        elif field == "n" and value in paths and value not in entry["nodes"]:
            entry["nodes"].append(value)
    return found or None


def _from_lsof(found: dict[int, Json]) -> Json:
    unknown = {"ppid": 0, "started": 0, "group": 0, "uid": -1, "name": "?", "age_s": 0}
    processes = [{**unknown, **entry} for entry in found.values()]
    return {"processes": processes, "unseen": [], "scanned": True, "denied": 0, "hidden": True}
