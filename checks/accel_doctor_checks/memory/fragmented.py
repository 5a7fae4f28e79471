"""memory.fragmented: torch has the memory, but in pieces that are too small."""

from __future__ import annotations

from accel_doctor.api import Finding, Fix, Rule, SetEnv, sign
from accel_doctor.facts.host import Host
from accel_doctor.facts.tickets import Ticket
from accel_doctor_checks.common.wording import size

RULE = Rule(
    "memory.fragmented",
    "torch has the memory, but in pieces that are too small",
    symptom="Out of memory, with much memory reserved by torch but unallocated.",
    cause="Sizes that vary from step to step cut up the cached blocks. Raised when at least 15% "
    "of what torch holds is unused, and that would cover the request.",
    fix="Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or before torch 2.1 and on "
    "Windows max_split_size_mb:128.",
    ignore_when="The setting is already on. Then the job is too large.",
    sources="torch's CUDACachingAllocator.cpp, and its note on CUDA memory management.",
)
# A torch that gives this advice is too old for expandable segments.
OLD_ADVICE = sign("try setting max_split_size_mb")


def from_a_log(evidence: list[str], cached_mib: float, ticket: Ticket, host: Host) -> Finding:
    """`_out_of_memory` decides when this rule applies."""
    setting = "expandable_segments:True"
    if host.windows or ticket.shows(OLD_ADVICE):
        setting = "max_split_size_mb:128"
    return RULE.reported(
        f"torch keeps {size(cached_mib)} unused, in pieces too small for this request.",
        evidence,
        Fix(
            "change how the allocator cuts its memory", [SetEnv("PYTORCH_CUDA_ALLOC_CONF", setting)]
        ),
    )
