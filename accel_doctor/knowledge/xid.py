"""Xid codes of NVIDIA's kernel driver. As of 2026-12-25.

Source: NVIDIA's Xid catalogue as carried by leptonai/gpud (2026-08). For 45, 48, 74, 144 and 149
the catalogue names a workflow, and the action here is our unverified summary of it.
"""

from __future__ import annotations

import re
from typing import NamedTuple

_RESTART = "Restart the job."
_SUSPECT_JOB = "Restart the job; its own code is the likelier culprit than the GPU."
_RESET = "Reset the GPU, or reboot."
_LINK = "If jobs fail, reset the GPU and have the link inspected."


class Xid(NamedTuple):
    meaning: str
    action: str
    needs_reset: bool = False


XIDS = {
    8: Xid("the GPU stopped working on a channel", _RESTART),
    13: Xid("graphics engine exception", _SUSPECT_JOB),
    31: Xid("page fault on the GPU", _SUSPECT_JOB),
    32: Xid("corrupt command stream", _RESTART),
    43: Xid("a channel was stopped after its job's fault", "None: the GPU is healthy."),
    45: Xid("clean-up after another error, or after a kill", "Follow the other Xid, if any."),
    46: Xid("the GPU stopped processing", _RESET, True),
    48: Xid("double-bit ECC error", _RESET, True),
    62: Xid("a microcontroller halted", _RESET, True),
    63: Xid("a memory row was remapped", "None now."),
    64: Xid("memory remapping failed", "Reset the GPU and contact the vendor.", True),
    69: Xid("graphics engine class error", _SUSPECT_JOB),
    74: Xid("NVLink error", _LINK),
    79: Xid("the GPU has fallen off the bus", "Reboot the host and contact the vendor.", True),
    92: Xid("many single-bit ECC errors", "None now; tell the vendor."),
    94: Xid("contained memory error", _RESTART),
    95: Xid("uncontained memory error", _RESET, True),
    109: Xid("context-switch timeout", _RESET, True),
    110: Xid("security fault", _RESET, True),
    119: Xid("the GSP firmware timed out", _RESET, True),
    120: Xid("GSP firmware error", _RESET, True),
    136: Xid("link training failed", _RESET, True),
    140: Xid("unrecovered memory error", _RESET, True),
    143: Xid("GPU initialisation failed", _RESET, True),
    144: Xid("NVLink error", _LINK),
    149: Xid("NVLink error", _LINK),
    151: Xid("key rotation error", "Restart the virtual machine.", True),
    154: Xid("the recovery action changed", "Do what the log line says."),
    155: Xid("an NVLink error that software defined", _RESET, True),
    156: Xid("a resource of the GPU was retired", _RESET, True),
    158: Xid("a fatal timeout in the GPU", _RESET, True),
}
FALLEN_OFF_THE_BUS = 79
RECOVERY_ACTION = 154
FOLLOW_UPS = (43, 45, RECOVERY_ACTION)  # logged after another Xid, which names the cause
NVLINK_ERRORS = (74, 144, 149)
MEMORY_ERRORS = (48, 63, 64, 92, 94, 95, 140)
REMAP_FAILED = 64
UNLISTED = Xid("not in this release's table", "Look it up in NVIDIA's Xid catalogue.")


def needs_reset(code: int, line: str) -> bool:
    """The one classification of an Xid, for a machine and for a log. Some need their line."""
    if code in NVLINK_ERRORS:
        return bool(re.search(r"(?i)(?<!non-)\bfatal\b", line))
    if code == RECOVERY_ACTION:
        action = line.rpartition(" to ")[2]
        return "Reset" in action or "Reboot" in action
    return XIDS.get(code, UNLISTED).needs_reset
