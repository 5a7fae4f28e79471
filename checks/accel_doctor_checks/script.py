"""What `run --script` found, line by line."""

from __future__ import annotations

from accel_doctor.api import Outcome, Verdicts, check
from accel_doctor_checks.code_rules import (
    DATAPARALLEL_PRIMARY,
    DEVICE_MISMATCH,
    INVALID_ORDINAL,
    LOAD_WITHOUT_MAP_LOCATION,
    MASK_SET_LATE,
)
from accel_doctor_checks.common.scripts import Trace, line_of
from accel_doctor_checks.common.wording import counted
from accel_doctor_checks.device_rules import HIDES_ALL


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


@check(HIDES_ALL)
def mask_hides_all(script: Trace) -> Verdicts:
    for note in script.of("mask-hides-all"):
        yield script.finding(
            HIDES_ALL,
            "warning",
            note,
            f"the script sets CUDA_VISIBLE_DEVICES={note['mask']!r}, which hides every GPU here.",
            f"The driver lists {counted(note['installed'], 'GPU')}, numbered from 0.",
            "name a GPU that exists, without quotes, or remove the line",
        )


@check(INVALID_ORDINAL)
def invalid_ordinal(script: Trace) -> Verdicts:
    yield from script.gaps()
    if script.devices is None:
        yield Outcome.undetermined("the number of cuda devices is unknown")
    for note in script.of("ordinal"):
        count, setter = note["count"], note["set_at"]
        named = ", ".join(f"cuda:{number}" for number in note["numbers"] if number >= count)
        seen = {0: "no GPU is visible", 1: "only cuda:0 is visible"}
        mask = f"CUDA_VISIBLE_DEVICES={note['mask']!r}" + (
            f", set at {line_of(setter)}," if setter else ""
        )
        yield script.finding(
            INVALID_ORDINAL,
            "error",
            note,
            f"it uses {named}, but "
            f"{seen.get(count, f'only cuda:0 to cuda:{count - 1} are visible')}.",
            f"{mask} numbers the GPUs again from 0." if note["mask"] is not None else "",
            "run it only under `if torch.cuda.is_available():`",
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
