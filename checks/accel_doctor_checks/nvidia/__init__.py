"""NVIDIA: the driver, access to it, the GPUs' health, and CUDA_VISIBLE_DEVICES."""

SUBMODULES = (
    "health",
    "libraries",
    "access",
    "reach",
    "platforms",
    "startup",
    "visibility",
    "mask_topic",
    "code_topics",
)
USED_BY = {
    **dict.fromkeys(("libraries", "access", "reach", "platforms", "startup"), ("run",)),
    "health": ("run", "ps"),
    "visibility": ("run", "triage"),
    **dict.fromkeys(("mask_topic", "code_topics"), ("explain",)),
}
