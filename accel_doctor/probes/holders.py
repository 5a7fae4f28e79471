"""Finds who holds the device nodes, and gathers what a verdict on each of them needs."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterable

from accel_doctor.api import Context, Json, Outcome, probe
from accel_doctor.facts.devices import Inventory
from accel_doctor.facts.processes import NodeScan
from accel_doctor.probes import processes, procfs
from accel_doctor.probes.files import paths_under
from accel_doctor.probes.process_records import record, windows_record
from accel_doctor.vendors import NODE_PREFIXES

# Below this, a gap between a device's total and its processes is rounding.
_WORTH_EXPLAINING_MIB = 64


@probe("node_scan")
def node_scan(context: Context) -> Json | Outcome:
    """`ps` and `reclaim` always scan, so they do it while the driver is being asked."""
    if context.request.command == "run" or sys.platform != "linux" or not procfs.available():
        return Outcome.not_applicable("the scan waits for the driver's answer")
    prefixes = tuple(filter(paths_under, NODE_PREFIXES))
    nodes, denied = _nodes_held(processes.pids(), prefixes) if prefixes else ({}, 0)
    return {"nodes": [[pid, held] for pid, held in nodes.items() if held], "denied": denied}


@probe("holders")
def holders(
    context: Context, inventories: list[Inventory], scan: NodeScan | None
) -> Json | Outcome:
    if not inventories:
        return Outcome.not_applicable("there is no accelerator")
    devices = [device for inventory in inventories for device in inventory.devices]
    listed = {process.pid for device in devices for process in device.processes}
    if sys.platform != "linux":
        return _listed_only(listed)
    prefixes = tuple(inventory.node_prefix for inventory in inventories if inventory.node_prefix)
    if not procfs.available():
        found = _ask_lsof(context, prefixes)
        return (
            Outcome.undetermined("/proc cannot be read")
            if found is None
            else _partial_capture(found)
        )
    visible = set(filter(procfs.stat, listed))
    nodes, _ = _nodes_held(visible, prefixes)
    unexplained = any(
        (device.used_mib or 0)
        - sum(p.memory_mib or 0 for p in device.processes if nodes.get(p.pid))
        > _WORTH_EXPLAINING_MIB
        for device in devices
    )
    # The scan reads every process's memory map, so `run` skips it when nothing needs explaining.
    if not scan and unexplained:
        scan = NodeScan(*_nodes_held(processes.pids(), prefixes))
    nodes, denied = ({**scan.nodes, **nodes}, scan.denied) if scan else (nodes, 0)
    if denied and _lsof_is_privileged(context):
        for pid, reported in (_ask_lsof(context, prefixes) or {}).items():
            nodes.setdefault(pid, reported["nodes"])
    holding = {pid for pid, held in nodes.items() if any(n.startswith(prefixes) for n in held)}
    found_now = filter(None, map(procfs.stat, sorted(listed | holding)))
    records = {
        process.pid: entry
        for process in found_now
        if (entry := record(process)) and os.getpid() not in (process.pid, *entry["ancestors"])
    }
    for pid in listed & set(records):
        records[pid]["framework"] = _preallocating_framework(pid)
    for pid, entry in records.items():
        entry["nodes"] = nodes.get(pid)
    if unexplained and holding - listed:
        from accel_doctor.probes.inheritance import examine_unlisted

        examine_unlisted(records, listed)
    return {
        "processes": list(records.values()),
        "unseen": sorted(pid for pid in listed - visible if procfs.is_hidden(pid)),
        "scanned": bool(scan),
        "denied": denied,
        "hidden": procfs.hides_other_users(),
    }


def _listed_only(listed: set[int]) -> Json:
    """Only Linux shows who holds a device. Windows can still describe the pids that are listed."""
    records = map(windows_record, sorted(listed) if sys.platform == "win32" else [])
    found = {entry["pid"]: entry for entry in records if entry}
    return {**_partial_capture(found), "scanned": False, "unsupported": True}


def _nodes_held(pids: Iterable[int], prefixes: tuple[str, ...]) -> tuple[dict[int, list[str]], int]:
    """The nodes that each process holds, and the number of processes that are closed to us.

    Nodes are matched by path, since two vendors can share a major number and a container keeps
    the host's names.
    """
    nodes, denied = {}, 0
    for pid in pids:
        try:
            nodes[pid] = procfs.files_under(pid, prefixes)
        except PermissionError:
            if procfs.stat(pid):  # A kernel thread or a zombie holds nothing.
                denied += 1
        except OSError:  # It has ended.
            continue
    return nodes, denied


def _preallocating_framework(pid: int) -> str | None:
    """torch is looked for first, since it loads TensorFlow for TensorBoard but not for the GPU."""
    maps = procfs.maps(pid)
    marks = {b"/libtorch_cuda": None, b"/jax_plugins/": "jax", b"/libtensorflow_": "tensorflow"}
    return next((name for mark, name in marks.items() if mark in maps), None)


def _lsof_is_privileged(context: Context) -> bool:
    """An ordinary lsof reads the same /proc as we do, and is denied the same."""
    path = context.which("lsof")
    try:
        is_setuid = bool(path and os.stat(path).st_mode & (stat.S_ISUID | stat.S_ISGID))
        return is_setuid or bool(path and "security.capability" in os.listxattr(path))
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


def _partial_capture(found: dict[int, Json]) -> Json:
    """For a source other than /proc, which gives fewer fields and may leave processes out."""
    unknown = {"ppid": 0, "started": 0, "group": 0, "uid": -1, "name": "?", "age_s": 0}
    entries = [{**unknown, **entry} for entry in found.values()]
    return {"processes": entries, "unseen": [], "scanned": True, "denied": 0, "hidden": True}
