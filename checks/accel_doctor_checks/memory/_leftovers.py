"""The leaked holders and the suspects, in the form in which `reclaim` takes them."""

from __future__ import annotations

from accel_doctor.api import Outcome, parser
from accel_doctor.facts.processes import Leftovers
from accel_doctor_checks.common.memory_ledger import Ledger, blind_spot
from accel_doctor_checks.common.unlisted_holders import UnlistedHolders


@parser()
def leftovers(ledger: Ledger, unlisted: UnlistedHolders) -> Leftovers:
    return proven_leaks(ledger, unlisted)


@parser()
def unread_devices(ledger: Ledger) -> Leftovers | Outcome:
    """Never gives leftovers. Its outcome lets `reclaim` say where it could not look."""
    gaps = [f"{a.device.label}: {a.unknown}" for a in ledger.accounts if a.unknown]
    return Outcome.undetermined("; ".join(gaps)) if gaps else Outcome.not_applicable("")


def proven_leaks(ledger: Ledger, unlisted: UnlistedHolders) -> Leftovers:
    everyone = ledger.holders.processes
    leaked = [everyone[pid] for pid, status in unlisted.statuses.items() if status.leaked]
    evidence = dict.fromkeys(found.text for leak in unlisted.leaks for found in leak.evidence)
    cards = ", ".join(account.device.label for account in unlisted.leaking)
    why = f"These processes inherited {cards} from a job that is dead, and are idle."
    return Leftovers(
        tuple(leaked), " ".join([why, *evidence]), blind_spot(ledger), suspects=unlisted.suspects
    )
