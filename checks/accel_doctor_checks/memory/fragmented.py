"""memory.fragmented: torch has the memory, but in pieces that are too small."""

from __future__ import annotations

from accel_doctor.api import Rule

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
