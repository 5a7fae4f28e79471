"""memory.held-by-others: the card that a job here would use is nearly full."""

from __future__ import annotations

from accel_doctor.api import Outcome, Rule, Verdicts, check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.processes import Process, Viewer
from accel_doctor_checks.common.memory_ledger import Account, Entry, Ledger
from accel_doctor_checks.common.unlisted_holders import UnlistedHolders
from accel_doctor_checks.common.wording import size
from accel_doctor_checks.memory._fixes import free_card
from accel_doctor_checks.memory._usage import SHOWN, about_to_be_used, holder_line, nearly_full

RULE = Rule(
    "memory.held-by-others",
    "The card that a job here would use is nearly full",
    symptom="Out of memory at once, although the job has allocated little.",
    cause="Another job holds over nine tenths of the first visible card, or of one that your "
    "mask names.",
    fix="Choose a free card, or ask the owner.",
    ignore_when="You start no job now. If the holder is your own job, it is only info.",
    listed_after=("memory.leaked", "memory.unaccounted"),
)


@check(RULE, ("run", "ps"))
def on_this_machine(
    ledger: Ledger, unlisted: UnlistedHolders, viewer: Viewer, environment: Environment, host: Host
) -> Verdicts:
    wanted = [account for account in ledger.accounts if about_to_be_used(account, environment)]
    if not wanted:
        yield Outcome.undetermined("no card is known to be the one that a job here would use")
    for account in wanted:
        device = account.device
        if device.free_mib is None:
            yield Outcome.undetermined(f"the memory of {device.label} cannot be read")
        # Memory that is leaked, or that a host cannot explain, has a finding of its own.
        elsewhere = host.own_pids and account.has_gap and account not in unlisted.leaking
        unlisted_mib = (account.unaccounted_mib or 0) if elsewhere else 0
        if not nearly_full(device):
            continue
        if 2 * (account.attributed_mib + unlisted_mib) < (device.used_mib or 0):
            if account.unknown:  # as under WDDM, where the holder may well be the user's own job
                yield RULE.info(
                    f"{device.label} has only {size(device.free_mib or 0)} free.",
                    [f"Who holds it is unknown: {account.unknown}."],
                    *free_card(account, ledger, environment),
                )
            continue
        entries = sorted(
            (e for e in account.entries if e.alive), key=lambda e: -(e.listed.memory_mib or 0)
        )
        largest = entries[0].process if entries and account.attributed_mib >= unlisted_mib else None
        # With the largest holder out of sight, a job in here that has the card open may be it.
        owners = [largest] if largest else _unlisted_jobs(account, ledger, unlisted)
        own = any(
            p.uid == viewer.uid or viewer.examined_pid in (p.pid, *p.ancestors) for p in owners
        )
        holder = f"{largest.user}'s job" if largest else "a job that cannot be named from here"
        yield RULE.found(
            "info" if own else "warning",
            f"{device.label}, which a job here would use, has only {size(device.free_mib or 0)} "
            f"free: {'your own job' if own and largest else holder} holds it.",
            [
                *map(_holding, entries[:SHOWN]),
                f"{size(unlisted_mib)} belong to no listed process." if unlisted_mib else "",
            ],
            *free_card(account, ledger, environment),
        )


def _unlisted_jobs(account: Account, ledger: Ledger, unlisted: UnlistedHolders) -> list[Process]:
    holders = (ledger.holders.processes[pid] for pid in unlisted.statuses)
    return [p for p in holders if account.is_held_by(p) and not p.service]


def _holding(entry: Entry) -> str:
    who = (
        holder_line(entry.process)
        if entry.process
        else f"pid {entry.listed.pid}, not visible from here"
    )
    return f"{size(entry.listed.memory_mib or 0)}: {who}"
