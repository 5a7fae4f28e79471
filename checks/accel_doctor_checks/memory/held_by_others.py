"""memory.held-by-others: the card that a job here would use is nearly full."""

from __future__ import annotations

from typing import NamedTuple

from accel_doctor.api import Finding, Fix, Outcome, Rule, SetEnv, Verdicts, check, parser
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.jobs import DeviceUse, JobRun
from accel_doctor.facts.processes import Process, Viewer
from accel_doctor_checks.common.memory_ledger import Account, Entry, Ledger
from accel_doctor_checks.common.unlisted_holders import UnlistedHolders
from accel_doctor_checks.common.wording import size
from accel_doctor_checks.memory._allocation import Allocation
from accel_doctor_checks.memory._usage import (
    MOST_SHOWN,
    about_to_be_used,
    holder_line,
    nearly_full,
    usage_line,
)

RULE = Rule(
    "memory.held-by-others",
    "The card that a job here would use is nearly full",
    symptom="Out of memory at once, although the job has allocated little.",
    cause="Another job holds over nine tenths of the first visible card, or of one that your "
    "mask names. Or a job under `run -- COMMAND` ran out of memory on a card of which others held "
    "more than half when it started.",
    fix="Choose a free card, or ask the owner.",
    ignore_when="You start no job now. If the holder is your own job, it is only info.",
    listed_after=("memory.leaked", "memory.unaccounted"),
)
_WAIT = Fix("wait for that job, or ask its owner")
_LARGELY_HELD = 0.5
_SLACK_MIB = 1024


class HeldAtTheStart(NamedTuple):
    """The job ran out of memory on a card that others held as it started."""

    finding: Finding


@parser()
def held_at_the_start(
    job: JobRun, oom: Allocation, ledger: Ledger, environment: Environment, host: Host
) -> HeldAtTheStart | Outcome:
    """`_out_of_memory` prefers this to what the message alone suggests."""
    accounts = [a for a in ledger.accounts if a.device.logical == oom.device]
    if not accounts and len(ledger.accounts) == 1:
        accounts = list(ledger.accounts)
    for account, card in ((a, card) for a in accounts for card in job.devices_before):
        is_its_card = (card.vendor, card.number) == (
            account.inventory.vendor,
            account.device.number,
        )
        # Memory that is still held by nobody in sight has rules of its own.
        is_a_leak = account.has_gap and not host.own_pids
        if is_its_card and not is_a_leak and _was_in_the_way(card, oom):
            return HeldAtTheStart(_since_the_start(card, oom, account, environment))
    return Outcome.not_applicable("the job's card was not held when it started")


@check(RULE, ("run", "ps"))
def on_this_machine(
    ledger: Ledger,
    unlisted: UnlistedHolders,
    viewer: Viewer,
    environment: Environment,
    host: Host,
    earlier: HeldAtTheStart | None,
) -> Verdicts:
    if earlier:
        return
    wanted = [account for account in ledger.accounts if about_to_be_used(account, environment)]
    if not wanted:
        yield Outcome.undetermined("no card is known to be the one that a job here would use")
    for account in wanted:
        device = account.device
        if device.free_mib is None:
            yield Outcome.undetermined(f"the memory of {device.label} cannot be read")
        if not nearly_full(device):
            continue
        fixes = [*_use_a_free_card(account, environment), _WAIT]
        # In a container, unexplained memory is a neighbour's. Elsewhere it has a rule of its own.
        has_neighbour = host.own_pids and account.has_gap and account not in unlisted.leaking
        neighbours_mib = (account.unaccounted_mib or 0) if has_neighbour else 0
        if 2 * (account.attributed_mib + neighbours_mib) >= (device.used_mib or 0):
            local_jobs = _unlisted_jobs(account, ledger, unlisted)
            yield _held_by_a_job(account, neighbours_mib, local_jobs, viewer, fixes)
        elif account.unknown:  # as under WDDM, where the holder may well be the user's own job
            yield RULE.info(
                f"{device.label} has only {size(device.free_mib or 0)} free.",
                [f"Who holds it is unknown: {account.unknown}."],
                *fixes,
            )


def from_a_log(evidence: list[str], account: Account | None, environment: Environment) -> Finding:
    """`_out_of_memory` decides when this rule applies."""
    return RULE.reported(
        "Other processes hold the memory that this job needs.",
        [*evidence, usage_line(account)],
        *_use_a_free_card(account, environment),
        Fix("on that machine, see who holds it", [["accel-doctor", "ps"]]),
        _WAIT,
    )


def _was_in_the_way(card: DeviceUse, oom: Allocation) -> bool:
    """The message's numbers can show that no card would have done, or that the holder had left."""
    own_mib = (oom.allocated or 0) + oom.cached
    fits_an_empty_card = (oom.allocated or 0) + (oom.asked or 0) <= card.total_mib
    had_only_the_rest = own_mib <= card.total_mib - card.used_mib + _SLACK_MIB
    is_largely_held = card.used_mib > _LARGELY_HELD * card.total_mib
    return is_largely_held and fits_an_empty_card and had_only_the_rest


def _since_the_start(
    card: DeviceUse, oom: Allocation, account: Account, environment: Environment
) -> Finding:
    known = {process.pid: process for process in card.processes}
    evidence, listed_now = [oom.quote], {entry.listed.pid for entry in account.entries}
    for pid, held_mib in card.holders:
        who = known[pid].describe() if pid in known else f"pid {pid}, not visible from here"
        since = "" if pid in listed_now else "; it has since let go"
        evidence.append(f"{size(held_mib) if held_mib else 'An unknown part'}: {who}{since}")
    largest, largest_mib = max(card.holders, key=lambda holder: holder[1], default=(0, 0))
    holder = "others"
    if largest_mib:
        holder = f"pid {largest}"
        if largest in known:
            holder += f" ({known[largest].name}) of {known[largest].user}"
        if 2 * largest_mib < card.used_mib:
            holder += " and others"
    if (account.device.used_mib or 0) > _LARGELY_HELD * card.total_mib:
        fixes = [*_use_a_free_card(account, environment), _WAIT]
    else:
        fixes = [Fix(f"run the job again: {size(account.device.free_mib or 0)} are free now")]
    return RULE.reported(
        f"The job ran out of memory because {size(card.used_mib)} of the {size(card.total_mib)} "
        f"on {account.device.label} were held by {holder} when it started.",
        evidence,
        *fixes,
    ).about(known)


def _held_by_a_job(
    account: Account,
    neighbours_mib: int,
    local_jobs: list[Process],
    viewer: Viewer,
    fixes: list[Fix],
) -> Finding:
    alive = (entry for entry in account.entries if entry.alive)
    entries = sorted(alive, key=lambda entry: -(entry.listed.memory_mib or 0))
    largest = entries[0].process if entries and account.attributed_mib >= neighbours_mib else None
    if largest:
        is_own = _is_own(largest, viewer)
        holder = "your own job" if is_own else f"{largest.user}'s job"
    else:
        # The largest holder is out of sight, so it may be a job in here that has the card open.
        is_own = any(_is_own(process, viewer) for process in local_jobs)
        holder = "a job that cannot be named from here"
    evidence = [_entry_line(entry) for entry in entries[:MOST_SHOWN]]
    if neighbours_mib:
        evidence.append(f"{size(neighbours_mib)} belong to no listed process.")
    return RULE.found(
        "info" if is_own else "warning",
        f"{account.device.label}, which a job here would use, has only "
        f"{size(account.device.free_mib or 0)} free: {holder} holds it.",
        evidence,
        *fixes,
    )


def _use_a_free_card(account: Account | None, environment: Environment) -> list[Fix]:
    if not account or environment.in_slurm_job:  # under Slurm, the other cards are not ours to take
        return []
    inventory = account.inventory
    healthy = (device for device in inventory.devices if device.is_sound)
    mostly_free = [d for d in healthy if 2 * (d.free_mib or 0) > (d.total_mib or 0)]
    if not mostly_free:
        return []
    best = max(mostly_free, key=lambda device: device.free_mib or 0)
    steps = [SetEnv(inventory.mask_variable, str(best.number))]
    # Among different cards, CUDA may not count as the vendor's tool does.
    if len({(device.name, device.health) for device in inventory.devices}) > 1:
        if best.uuid:
            steps = [SetEnv(inventory.mask_variable, best.uuid)]
        elif inventory.vendor == "nvidia":
            steps.insert(0, SetEnv("CUDA_DEVICE_ORDER", "PCI_BUS_ID"))
    return [Fix(f"use {best.label}, which has {size(best.free_mib or 0)} free", steps)]


def _is_own(process: Process, viewer: Viewer) -> bool:
    return process.uid == viewer.uid or viewer.examined_pid in (process.pid, *process.ancestors)


def _unlisted_jobs(account: Account, ledger: Ledger, unlisted: UnlistedHolders) -> list[Process]:
    holders = (ledger.holders.processes[pid] for pid in unlisted.statuses)
    return [p for p in holders if account.is_held_by(p) and not p.service]


def _entry_line(entry: Entry) -> str:
    held = size(entry.listed.memory_mib or 0)
    if entry.process:
        return f"{held}: {holder_line(entry.process)}"
    return f"{held}: pid {entry.listed.pid}, not visible from here"
