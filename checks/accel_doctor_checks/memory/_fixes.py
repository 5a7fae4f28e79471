"""Fixes that give a job device memory."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Fix, SetEnv
from accel_doctor.facts.host import Environment
from accel_doctor_checks.common.memory_ledger import Account, Ledger
from accel_doctor_checks.common.wording import size

GROWTH_SETTINGS = {
    "tensorflow": SetEnv("TF_FORCE_GPU_ALLOW_GROWTH", "true"),
    "jax": SetEnv("XLA_PYTHON_CLIENT_PREALLOCATE", "false"),
}
SHARES_TAKEN = {"tensorflow": "nearly all", "jax": "75%"}


def grow_on_demand(framework: str) -> Fix:
    return Fix(
        "have it take memory as it needs it, from its next start", [GROWTH_SETTINGS[framework]]
    )


def free_card(account: Account, ledger: Ledger, environment: Environment) -> Iterator[Fix]:
    devices = [a.device for a in ledger.accounts if a.inventory is account.inventory]
    roomy = [d for d in devices if d.health == "ok" and 2 * (d.free_mib or 0) > (d.total_mib or 0)]
    if roomy and not environment.in_slurm_job:  # there, the other cards are not ours to take
        best = max(roomy, key=lambda device: device.free_mib or 0)
        # Indices are safe only where CUDA is sure to count as the vendor's tool does.
        alike = len({(device.name, device.health) for device in devices}) == 1
        value = str(best.number) if alike or not best.uuid else best.uuid
        step = SetEnv(account.inventory.mask_variable, value)
        yield Fix(f"use {best.label}, which has {size(best.free_mib or 0)} free", [step])
    yield Fix("wait for that job, or ask its owner")
