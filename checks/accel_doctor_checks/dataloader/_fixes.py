"""Fixes that give a loader more room."""

from __future__ import annotations

import math

from accel_doctor.api import Fix
from accel_doctor.facts.host import Environment, Host

SHARE_BY_NAME = Fix(
    "share through names instead: torch.multiprocessing.set_sharing_strategy('file_system')"
)


def more_shm(host: Host | None, needed_mib: float) -> list[Fix]:
    """The fix for this setting first. With no host known, one for each."""
    gib = max(math.ceil(needed_mib / 1024), 1)
    setting = host.container if host else None
    kubernetes = Fix(
        f"mount a volume `emptyDir: {{medium: Memory, sizeLimit: {gib}Gi}}` at /dev/shm in the pod"
    )
    engine = "podman" if setting == "podman" else "docker"
    container = Fix(
        f"on the host, start the container again with {gib} GiB, with your image for IMAGE",
        [[engine, "run", f"--shm-size={gib}g", "IMAGE"]],
    )
    inside = setting not in (None, "apptainer")  # Apptainer uses the host's /dev/shm
    sudo = () if host and host.is_root else ("sudo",)
    remount = Fix(
        f"enlarge /dev/shm to {gib} GiB" + (", if the container is privileged" if inside else ""),
        [[*sudo, "mount", "-o", f"remount,size={gib}G", "/dev/shm"]],
        "changes-system",
    )
    if setting == "kubernetes":
        return [kubernetes]
    return (
        [container, kubernetes, remount]
        if not host
        else [container, remount]
        if inside
        else [remount]
    )


def more_memory(host: Host | None, environment: Environment | None, source: str) -> Fix:
    if source == "host":
        return Fix("end other jobs, or move to a machine with more memory")
    if environment and environment.in_slurm_job:
        return Fix("ask Slurm for more memory, with --mem")
    if host and host.container == "kubernetes":
        return Fix("raise the container's resources.limits.memory")
    return Fix("raise the job's limit: --memory for a container, --mem for Slurm")
