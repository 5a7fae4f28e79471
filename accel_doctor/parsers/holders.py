"""Processes, and which of them hold device nodes."""

from __future__ import annotations

from accel_doctor.api import Json, parser
from accel_doctor.facts.processes import CudaContext, Holders, NodeScan, Process, Viewer


def process(entry: Json) -> Process:
    fields = {
        **entry,
        **entry.get("private", {}),
        "user": entry.get("user") or f"uid {entry['uid']}",
    }
    known = {name: fields[name] for name in Process._fields if name in fields}
    for name in "ancestors", "nodes":
        if known.get(name) is not None:
            known[name] = tuple(known[name])
    if known.get("context"):
        known["context"] = CudaContext(**known["context"])
    return Process(**known)


@parser("viewer")
def viewer(capture: Json) -> Viewer:
    return Viewer(capture["uid"], capture["examined_pid"], tuple(capture["doctor"]))


@parser("node_scan")
def node_scan(capture: Json) -> NodeScan:
    return NodeScan(dict(capture["nodes"]), capture["denied"])


@parser("holders")
def holders(capture: Json) -> Holders:
    return Holders(
        processes={entry["pid"]: process(entry) for entry in capture["processes"]},
        unseen=tuple(capture["unseen"]),
        scanned=capture["scanned"],
        denied=capture["denied"],
        hidden=capture["hidden"],
        unsupported=capture.get("unsupported", False),
    )
