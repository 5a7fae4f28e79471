"""memory.workload-too-large: the job needs more memory than the card has."""

from __future__ import annotations

from accel_doctor.api import Finding, Fix, Rule

RULE = Rule(
    "memory.workload-too-large",
    "The job needs more memory than the card has",
    symptom="Out of memory, with nearly all of the card allocated by the job itself.",
    cause="What it has allocated and what it asks for do not fit, even on an empty card. No "
    "allocator setting changes that.",
    fix="Use a smaller batch or input, half precision, gradient checkpointing, or a larger card.",
    ignore_when="The message has no numbers, and another job may hold the card.",
    sources="torch's CUDACachingAllocator.cpp, and its note on CUDA memory management.",
)
SUMMARY = "The job needs more memory than the card has."
_USE_LESS = Fix("use a smaller batch or input, half precision, or gradient checkpointing")


def from_a_log(evidence: list[str], measured: bool) -> Finding:
    """`_out_of_memory` decides when this rule applies.

    It is `measured` if the message says how much the job itself holds.
    """
    if measured:
        return RULE.reported(SUMMARY, evidence, _USE_LESS)
    return RULE.reported(
        f"{SUMMARY} Nothing here shows another holder.",
        evidence,
        _USE_LESS,
        Fix("make sure that the card is free", [["accel-doctor", "ps"]]),
    )
