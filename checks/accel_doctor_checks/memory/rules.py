"""The rules on device memory, which live machines and tickets both raise."""

from __future__ import annotations

from accel_doctor.api import Rule

LEAKED = Rule(
    "memory.leaked",
    "Leftovers of a dead job hold device memory",
    symptom="The vendor's tool shows memory in use but no process, and new jobs run out of memory.",
    cause="Workers that the job forked inherited its device files. The driver frees the memory "
    "only when the last of them ends.",
    fix="`accel-doctor reclaim` shows them, and ends them with --yes. Never pipe lsof into kill: "
    "that ends healthy jobs too.",
    ignore_when="You are about to debug those processes.",
    sources="/proc, joined with the driver's process list.",
)
UNACCOUNTED = Rule(
    "memory.unaccounted",
    "Device memory is in use that no listed process explains",
    symptom="The vendor's tool shows more memory in use than its processes add up to.",
    cause="In a container it is usually a neighbour's, or a local job that the driver does not "
    "list. Beside a live job or a desktop it is usually theirs. Those cases are only info. "
    "Otherwise a leftover that could not be proven holds it, or a stuck driver does.",
    fix="Look again as root on the host, and ask the suspects' owners. `accel-doctor reclaim --pid "
    "N --yes` ends a suspect that nobody needs.",
    ignore_when="You are in a container, or on a Grace system, where pages stay in use after a "
    "job ends.",
    sources="NVIDIA's nvml.h; NVIDIA/nvidia-docker#1483.",
)
HELD_BY_OTHERS = Rule(
    "memory.held-by-others",
    "The card that a job here would use is nearly full",
    symptom="Out of memory at once, although the job has allocated little.",
    cause="Another job holds over nine tenths of the first visible card, or of one that your "
    "mask names.",
    fix="Choose a free card, or ask the owner.",
    ignore_when="You start no job now. If the holder is your own job, it is only info.",
    listed_after=("memory.leaked", "memory.unaccounted"),
)
TOO_LARGE = Rule(
    "memory.workload-too-large",
    "The job needs more memory than the card has",
    symptom="Out of memory, with nearly all of the card allocated by the job itself.",
    cause="What it has allocated and what it asks for do not fit, even on an empty card. No "
    "allocator setting changes that.",
    fix="Use a smaller batch or input, half precision, gradient checkpointing, or a larger card.",
    ignore_when="The message has no numbers, and another job may hold the card.",
    sources="torch's CUDACachingAllocator.cpp, and its note on CUDA memory management.",
)
FRAGMENTED = Rule(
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
PREALLOCATED = Rule(
    "memory.preallocated",
    "TensorFlow or JAX has taken most of the card at its start",
    symptom="A small model fills the card, or cuDNN, cuBLAS or torch find no room beside it.",
    cause="TensorFlow takes nearly all of each visible GPU, and JAX 75%, whatever the job needs. "
    "It is no leak.",
    fix="Set TF_FORCE_GPU_ALLOW_GROWTH=true, or XLA_PYTHON_CLIENT_PREALLOCATE=false.",
    ignore_when="The job has the card to itself. On a live machine it is only info.",
    sources="TensorFlow's guide to using a GPU; JAX's page on GPU memory allocation.",
    listed_after=("memory.unaccounted",),
)
