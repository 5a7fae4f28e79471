"""What `run --script` found, line by line."""

from __future__ import annotations

from accel_doctor.api import Verdicts, check
from accel_doctor_checks.code_rules import (
    DATAPARALLEL_PRIMARY,
    DEVICE_MISMATCH,
    LOAD_WITHOUT_MAP_LOCATION,
    MASK_SET_LATE,
)
from accel_doctor_checks.common.scripts import Trace, line_of


@check(MASK_SET_LATE)
def mask_set_late(script: Trace) -> Verdicts:
    yield from script.gaps()
    for note in script.of("mask-late"):
        after = note["after"]
        yield script.finding(
            MASK_SET_LATE,
            "warning",
            note,
            "CUDA_VISIBLE_DEVICES is set after CUDA has started, so it has no effect.",
            f"CUDA starts at {line_of(after)}: {after['source']}",
            f"move it above {line_of(after)}, best to the top of the file: {note['source']}",
        )


@check(DATAPARALLEL_PRIMARY)
def dataparallel_primary(script: Trace) -> Verdicts:
    yield from script.gaps()
    for note in script.of("primary"):
        actual, primary = note["places"]
        yield script.finding(
            DATAPARALLEL_PRIMARY,
            "error",
            note,
            f"the model is on {actual}, but device_ids[0] is {primary}.",
            f"Any later .cuda() or .to() of the model has to name {primary} too.",
            "",
        )


@check(DEVICE_MISMATCH)
def device_mismatch(script: Trace) -> Verdicts:
    yield from script.gaps()
    for note in script.of("mismatch"):
        summary = "one operand is on {}, and another on {}.".format(*note["places"])
        hint = "A tensor's .to() and .cuda() return a copy, which has to be assigned."
        yield script.finding(DEVICE_MISMATCH, "error", note, summary, hint, "")


@check(LOAD_WITHOUT_MAP_LOCATION)
def load_without_map_location(script: Trace) -> Verdicts:
    yield from script.gaps()
    for note in script.of("load"):
        no_gpu = 0 in (note["count"], script.devices)
        yield script.finding(
            LOAD_WITHOUT_MAP_LOCATION,
            "warning" if no_gpu else "info",
            note,
            "torch.load has no map_location, so it needs the device that the file was saved on.",
            "No GPU is visible here, so a file saved from one fails." if no_gpu else "",
            "",
        )
