"""device.busy: a card is in use, and --expect-idle asks for none to be."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Request, Rule, Verdicts, check
from accel_doctor.facts.processes import Process, Viewer
from accel_doctor_checks.common.card_faults import AFTER_THE_DRIVER
from accel_doctor_checks.common.card_fixes import use_the_rest
from accel_doctor_checks.common.cards import Cards, names
from accel_doctor_checks.common.memory_ledger import Account, Ledger, blind_spot
from accel_doctor_checks.common.unlisted_holders import UnlistedHolders
from accel_doctor_checks.common.wording import size
from accel_doctor_checks.memory._usage import MOST_SHOWN, holder_line

RULE = Rule(
    "device.busy",
    "A card is in use, and --expect-idle asks for none to be",
    symptom="A new job finds less memory than the card has, or shares its time.",
    cause="Another job runs there, or an earlier one left processes behind. A display and the "
    "driver's own services do not count, and nor does a card that the mask leaves out.",
    fix="Use the other cards, or wait for the owner. `accel-doctor ps` tells a job from a leak.",
    ignore_when="The card is meant to be shared.",
    listed_after=(*AFTER_THE_DRIVER, "device.ecc", "device.reset-required"),
)


@check(RULE)
def on_this_machine(
    request: Request,
    cards: Cards,
    ledger: Ledger | None,
    unlisted: UnlistedHolders | None,
    viewer: Viewer | None,
) -> Verdicts:
    if not request.expect_idle:
        yield Outcome.not_applicable("only with --expect-idle")
        return
    if not ledger or not unlisted:
        yield Outcome.undetermined("who holds the devices could not be read")
        return
    visible = {card.device: card for card in cards.all if not card.hidden}
    accounts = [account for account in ledger.accounts if account.device in visible]
    for account in accounts:
        if account.device.used_mib is None or (account.unknown and account.device.processes):
            yield Outcome.undetermined(f"{account.device.label}: {account.unknown}")
    if not (busy := list(filter(is_in_use, accounts))):
        return
    evidence, pids = [], []
    for account in busy:
        owners = owners_of(account, ledger, unlisted)
        pids += [owner.pid for owner in owners]
        evidence.append(usage(account, owners, ledger))
    in_use = [visible[account.device] for account in busy]
    doctor = viewer.doctor if viewer else ["accel-doctor"]
    yield RULE.error(
        f"The memory of {names(in_use)} is in use{by_whom(pids, ledger)}.",
        evidence,
        *use_the_rest(in_use, cards),
        Fix("see whether it is a job or a leak", [[*doctor, "ps"]]),
    ).about(dict.fromkeys(pids))


def is_in_use(account: Account) -> bool:
    if any(
        not e.listed.graphics and not (e.process and e.process.service) for e in account.entries
    ):
        return True
    if account.unknown:  # Nothing is known to explain any of it.
        return account._replace(unaccounted_mib=account.device.used_mib).has_gap
    return account.has_gap and not account.lingers


def owners_of(account: Account, ledger: Ledger, unlisted: UnlistedHolders) -> list[Process]:
    listed = [e.process for e in account.entries if e.process and not e.listed.graphics]
    suspected = (
        pid for pid, status in unlisted.statuses.items() if status.leaked or status.suspect
    )
    holders = [p for pid in suspected if account.is_held_by(p := ledger.holders.processes[pid])]
    return [process for process in (*listed, *holders) if not process.service]


def usage(account: Account, owners: list[Process], ledger: Ledger) -> str:
    device = account.device
    holders = [holder_line(owner) for owner in owners]
    unseen = (entry.listed.pid for entry in account.entries if entry.alive and not entry.process)
    holders += [f"pid {pid}, not visible from here" for pid in unseen]
    used = "an unknown amount" if device.used_mib is None else size(device.used_mib)
    if not holders:
        unowned = f"{device.label} has {used} in use, and no owner was found."
        return f"{unowned} {blind_spot(ledger)}".strip()
    return f"{device.label} has {used} in use: {'; '.join(holders[:MOST_SHOWN])}."


def by_whom(pids: list[int], ledger: Ledger) -> str:
    if not pids:
        return ""
    first = ledger.holders.processes[pids[0]]
    more = f" and {len(set(pids)) - 1} more" if len(set(pids)) > 1 else ""
    return f", by pid {first.pid} ({first.name}) of {first.user}{more}"
