"""How NVIDIA's driver tells of a card's health, and which models have what. As of 2026-12-25.

Sources: nvml.h of API 13; NVIDIA/DCGM 4.6 (DcgmHealthWatch.cpp, DcgmGPUHardwareLimits.h).
"""

from __future__ import annotations

import re

# Bits of the clock event reasons. Those that are not here are no fault.
IDLE, POWER_CAP, HW_SLOWDOWN, SW_THERMAL, HW_THERMAL, POWER_BRAKE = 1, 4, 8, 0x20, 0x40, 0x80

RESET, REBOOT, DRAIN_P2P, DRAIN_AND_RESET, RECOVER_IMEX, BUS_RESET, SYSTEM_REBOOT = range(1, 8)
RECOVERY_ACTIONS = {
    RESET: "a reset",
    REBOOT: "a reboot of its host",
    DRAIN_P2P: "an end to its peer-to-peer traffic",
    DRAIN_AND_RESET: "a reset once its jobs have ended",
    RECOVER_IMEX: "a recovery of its IMEX domain",
    BUS_RESET: "a reset of its PCI bus",
    SYSTEM_REBOOT: "a reboot of the whole system",
}
# The first of these words that nvidia-smi or Xid 154 uses decides.
_ACTION_WORDS = {
    "none": 0,
    "p2p": DRAIN_P2P,
    "drain": DRAIN_AND_RESET,
    "imex": RECOVER_IMEX,
    "bus": BUS_RESET,
    "system": SYSTEM_REBOOT,
    "reboot": REBOOT,
    "reset": RESET,
}

FABRIC_STATES = {1: "not started", 2: "in progress", 3: "completed"}
# In the order of the health mask, where each has two bits: 1 is true, and 2 is false.
FABRIC_COMPLAINTS = (
    "its bandwidth is degraded",
    "a route is being recovered",
    "a route is unhealthy",
    "it is recovering from an access timeout",
)
FABRIC_SUMMARIES = {2: "it is unhealthy", 3: "its capacity is limited"}

BUSY_PERCENT = 50  # our own line: a desktop that only draws its screen stays below it
WORN_OUT_ROWS, WORN_OUT_PAGES = 512, 63

_ON_A_BOARD = r"SXM|\b(?:H100|H200|H20|H800|G?B[23]00)\b"
_IN_A_DESKTOP = r"(?i)geforce|titan|quadro|[rg]tx(?!.*server)"


def recovery_action(words: str) -> int | None:
    return next((code for word, code in _ACTION_WORDS.items() if word in words.lower()), None)


def has_built_in_nvlink(model: str) -> bool:
    """A PCIe card's links need a bridge, and are inactive without one."""
    return bool(re.search(_ON_A_BOARD, model)) and not re.search(r"(?i)PCIe|NVL", model)


def is_in_a_mesh(model: str) -> bool:
    """Its links lead to other GPUs, so a machine that has only some of them has uneven counts."""
    return bool(re.search(r"\b[PV]100", model))


def is_a_desktop_card(model: str) -> bool:
    return bool(re.search(_IN_A_DESKTOP, model))


def is_a_laptop_card(model: str) -> bool:
    return bool(re.search(r"(?i)laptop|max-q|mobile|\bMX ?\d", model))


def shares_a_chip_with_the_cpu(model: str) -> bool:
    """Its data goes over NVLink-C2C, and its PCIe link is x1 by design."""
    return bool(re.search(r"\bG[BH]\d{2,3}\b|nvgpu|Thor", model))
