"""memory.held-by-others: the card that a job here would use is nearly full."""

from __future__ import annotations

from accel_doctor.api import Finding, Fix, Outcome, Rule, SetEnv, Verdicts, check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.processes import Process, Viewer
from accel_doctor_checks.common.memory_ledger import Account, Entry, Ledger
from accel_doctor_checks.common.unlisted_holders import UnlistedHolders
from accel_doctor_checks.common.wording import size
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
    "mask names.",
    fix="Choose a free card, or ask the owner.",
    ignore_when="You start no job now. If the holder is your own job, it is only info.",
    listed_after=("memory.leaked", "memory.unaccounted"),
)
_WAIT = Fix("wait for that job, or ask its owner")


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
    healthy = (device for device in inventory.devices if device.health == "ok")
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
