"""memory.leaked: leftovers of a dead job hold device memory."""

from __future__ import annotations

from accel_doctor.api import Outcome, Rule, Verdicts, check
from accel_doctor.facts.host import Environment
from accel_doctor.facts.processes import Viewer
from accel_doctor_checks.common.memory_ledger import Ledger
from accel_doctor_checks.common.reclaim_fixes import reclaim_fix
from accel_doctor_checks.common.unlisted_holders import UnlistedHolders
from accel_doctor_checks.common.wording import counted, size
from accel_doctor_checks.memory._leftovers import proven_leaks
from accel_doctor_checks.memory._usage import (
    MOST_SHOWN,
    about_to_be_used,
    holder_line,
    nearly_full,
    unread_cards,
)

RULE = Rule(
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


@check(RULE, ("run", "ps"))
def on_this_machine(
    ledger: Ledger, unlisted: UnlistedHolders, viewer: Viewer, environment: Environment
) -> Verdicts:
    proven = proven_leaks(ledger, unlisted)
    if not proven.processes:
        yield from unread_cards(ledger)
        if unlisted.suspects or any(account.has_gap for account in ledger.accounts):
            yield Outcome.undetermined(
                "memory is unaccounted for, but no holder is proven to be a leak"
            )
        return
    cards = ", ".join(account.device.label for account in unlisted.leaking)
    blocks_a_job = any(
        nearly_full(a.device) and about_to_be_used(a, environment) for a in unlisted.leaking
    )
    yield RULE.found(
        "error" if blocks_a_job else "warning",
        f"{_amount(unlisted)} on {cards} is held by {counted(len(proven.processes), 'leftover')} "
        "of a job that has ended.",
        [proven.why, *map(holder_line, proven.processes[:MOST_SHOWN])],
        reclaim_fix(proven.processes, viewer),
    ).about(process.pid for process in proven.processes)


def _amount(unlisted: UnlistedHolders) -> str:
    """Exact where the driver lists the dead job. Elsewhere a neighbour may own some of it."""
    total, exact = 0, True
    for account in unlisted.leaking:
        leaks = [leak for leak in unlisted.leaks if account in leak.accounts]
        parts = [leak.listed_mib.get(account, 0) for leak in leaks]
        if all(parts):
            total += sum(parts)
        else:
            total += (account.unaccounted_mib or 0) if account.has_gap else account.foreign_mib
            exact = False
    return size(total) if exact else f"Up to {size(total)}"
