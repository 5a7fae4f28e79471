"""What the memory rules ask and say about a card's use."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Outcome
from accel_doctor.facts.devices import Device
from accel_doctor.facts.host import Environment
from accel_doctor.facts.processes import Process
from accel_doctor_checks.common.memory_ledger import Account, Ledger
from accel_doctor_checks.common.wording import duration, size

_NEARLY_FULL = 0.9
MOST_SHOWN = 8


def nearly_full(device: Device) -> bool:
    free, total = device.free_mib, device.total_mib
    return free is not None and total is not None and free < total * (1 - _NEARLY_FULL)


def about_to_be_used(account: Account, environment: Environment) -> bool:
    """Whether a job here would use this card: it is the first visible one, or a mask names it."""
    chosen = environment.get(account.inventory.mask_variable) is not None
    return account.device.logical is not None and (chosen or account.device.logical == 0)


def unread_cards(ledger: Ledger) -> Iterator[Outcome]:
    for account in ledger.accounts:
        if account.unknown:
            yield Outcome.undetermined(f"{account.device.label}: {account.unknown}")


def holder_line(process: Process) -> str:
    return f"{process.describe()}, started {duration(process.age_s)} ago"


def usage_line(account: Account | None) -> str:
    if not account:
        return ""
    device, listed = account.device, account.attributed_mib
    by_whom = "" if account.unknown else f", and listed processes hold {size(listed)}"
    return (
        f"{device.label} has {size(device.used_mib or 0)} of {size(device.total_mib or 0)} in "
        f"use{by_whom}."
    )
