"""Why device memory ran out: the job's size, fragmentation, another job, or nobody listed."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from accel_doctor.api import (
    Finding,
    Fix,
    Outcome,
    Rule,
    SetEnv,
    Verdicts,
    mib,
    parser,
    sign,
    ticket_check,
)
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor_checks.common.memory_ledger import Account, Ledger
from accel_doctor_checks.common.wording import size
from accel_doctor_checks.memory._allocation import Allocation
from accel_doctor_checks.memory._fixes import free_card, grow_on_demand
from accel_doctor_checks.memory.fragmented import RULE as FRAGMENTED
from accel_doctor_checks.memory.held_by_others import RULE as HELD_BY_OTHERS
from accel_doctor_checks.memory.preallocated import RULE as PREALLOCATED
from accel_doctor_checks.memory.unaccounted import RULE as UNACCOUNTED
from accel_doctor_checks.memory.workload_too_large import RULE as TOO_LARGE

NO_ROOM_FOR_A_HANDLE = sign(
    "Could not create cudnn handle: CUDNN_STATUS_INTERNAL_ERROR",
    "Could not create cudnn handle: CUDNN_STATUS_ALLOC_FAILED",
    "failed to create cublas handle",
    "Blas GEMM launch failed",
    "cuSolver internal error",
)
TOOK_THE_CARD = sign(
    "Created device … MB memory", "Created TensorFlow device", "import jax", "jaxlib"
)
NOBODY = sign("No running processes found", "lists no process", "shows no process")
_CONTEXT_MIB = 1500  # what a process holds beside torch's allocator, at most
_OTHERS_SHARE, _CACHED_SHARE, _NEARLY_FULL = 0.25, 0.15, 0.6
_GAP_MIB = 1024
_ENDED = r"(?i)\bkill|crash|ctrl.?c|interrupt|shut \w* ?down|stopped|中断|杀"
_PS = Fix("on that machine, see who holds it", [["accel-doctor", "ps"]])


class Cause(NamedTuple):
    """One finding at most: the candidates exclude one another."""

    finding: Finding


@parser()
def cause(
    ticket: Ticket,
    failure: Failure,
    environment: Environment,
    host: Host,
    oom: Allocation | None,
    ledger: Ledger | None,
) -> Cause | Outcome:
    case = _Case(ticket, failure, environment, host, oom, ledger)
    finding = case.by_numbers(oom) if oom and oom.total and oom.allocated is not None else None
    finding = finding or case.preallocated() or case.by_table()
    return (
        Cause(finding) if finding else Outcome.not_applicable("the ticket does not show this error")
    )


class _Case(NamedTuple):
    ticket: Ticket
    failure: Failure
    environment: Environment
    host: Host
    oom: Allocation | None
    ledger: Ledger | None

    @property
    def account(self) -> Account | None:
        """The card that the job used, as the table shows it."""
        accounts = self.ledger.accounts if self.ledger else ()
        logical = self.oom.device if self.oom else 0
        mask = (self.environment.get("CUDA_VISIBLE_DEVICES") or "").split(",")
        number = mask[logical].strip() if logical < len(mask) and mask[0] else str(logical)
        found = (a for a in accounts if str(a.device.number) == number and a.device.total_mib)
        return next(found, None)

    @property
    def greedy(self) -> str:
        """The framework in this ticket that takes a whole card at its start."""
        marks = {
            "jax": r"(?i)\bjax\b|jaxlib|torch_xla",
            "tensorflow": r"(?i)tensorflow|keras|\btf\.",
        }
        return next((name for name, mark in marks.items() if self.ticket.line_with(mark)), "")

    @property
    def nearly_full(self) -> str:
        """A lone `used / total`, or what TensorFlow found free when it started."""
        pairs = re.findall(r"(\d{1,6}) ?MiB ?/ ?(\d{1,6}) ?MiB", self.ticket.text)
        if pairs and all(int(used) > _NEARLY_FULL * int(total) for used, total in pairs):
            return "{} MiB of {} are in use.".format(*pairs[0])
        pattern = r"(?i)total ?memory: (\d+\.\d+)GiB\sfree ?memory: (\d+\.\d+)([MG])iB"
        found = self.ticket.search(pattern)
        is_full = found and mib(found[2], found[3]) < mib(found[1], "G") * (1 - _NEARLY_FULL)
        return " ".join(found.group().split()) if found and is_full else ""

    def by_numbers(self, oom: Allocation) -> Finding:
        asked, total, allocated, free = (
            oom.asked or 0,
            oom.total or 0,
            oom.allocated or 0,
            oom.free or 0,
        )
        torchs = allocated + oom.cached
        # In a container the message does not know which of the listed processes is its own.
        own = oom.process or min((held for held in oom.listed if held >= torchs), default=0)
        others = total - free - (own or torchs + _CONTEXT_MIB) if oom.free is not None else 0
        sums = (
            f"Of {size(total)}, torch has allocated {size(allocated)} and keeps "
            f"{size(oom.cached)} more. {size(free)} are free, and it asks for {size(asked)}."
        )
        if allocated + asked > total:
            return self.too_large([oom.quote, sums])
        # An old message does not say what its own process holds beside torch.
        beside = own - torchs if own else others if self.ticket.shows(TOOK_THE_CARD) else 0
        if beside > total / 2 and self.greedy:
            return self.taken_at_start([oom.quote, sums])
        if others > _OTHERS_SHARE * total and others + free >= asked and others > oom.cached:
            return self.held([oom.quote, sums, f"About {size(others)} are not this process's."])
        if oom.cached >= max(_CACHED_SHARE * torchs, 256) and oom.cached + free >= asked > free:
            name, value = "PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True"
            if self.host.windows or "max_split_size_mb" in oom.quote:  # too old for the better one
                value = "max_split_size_mb:128"
            summary = (
                f"torch keeps {size(oom.cached)} unused, in pieces too small for this request."
            )
            fix = Fix("change how the allocator cuts its memory", [SetEnv(name, value)])
            return FRAGMENTED.reported(summary, [oom.quote, sums], fix)
        return self.too_large([oom.quote, sums])

    def by_table(self) -> Finding | None:
        account, oom = self.account, self.oom
        quotes = [oom.quote if oom else ""]
        if oom and (oom.asked or 0) > ((account.device.total_mib or 0) if account else 1e12):
            return self.too_large(quotes)
        if oom and ("on startup" in oom.quote or (account and _is_full(account))):
            return self.held(quotes)
        if oom and not account and (line := self.nearly_full):
            return self.held([*quotes, line])
        if oom:
            return self.too_large(quotes)
        # A table without its process list proves nothing, unless the job is said to have ended.
        ended = self.ticket.line_with(_ENDED)
        gaps = [
            a
            for a in (self.ledger.accounts if self.ledger else ())
            if _has_gap(a) or (ended and not a.entries and _is_full(a, 0.3))
        ]
        if gaps and not (self.failure.own_error or self.failure.no_device or self.host.wsl):
            return self.unaccounted(gaps[0], [])._replace(severity="warning", tentative=True)
        return None

    def preallocated(self) -> Finding | None:
        if not self.greedy or (
            self.failure.is_elsewhere and not self.ticket.shows(NO_ROOM_FOR_A_HANDLE)
        ):
            return None
        at_start = self.ticket.line_with(r"(?i)failed to allocate .*from device: CUDA_ERROR_OUT_OF")
        ran_out = self.ticket.line_with(r"OOM when|ran out of memory|while trying to allocate")
        if quote := "" if ran_out else self.ticket.shows(NO_ROOM_FOR_A_HANDLE) or at_start:
            taken = self.nearly_full if "ree" in self.nearly_full else ""  # before it started
            return self.held([quote, taken]) if taken else self.taken_at_start([quote])
        accounts = self.ledger.accounts if self.ledger and not self.oom else ()
        full = [_usage(a) for a in accounts if a.entries and _is_full(a, 0.7) and not _has_gap(a)]
        pairs = re.findall(r"(\d{1,6}) ?(?:Mi|G)B? ?/ ?(\d{1,6}) ?(?:Mi|G)", self.ticket.text)
        if not accounts and not self.oom:
            full = [
                f"{used} of {total} are in use."
                for used, total in pairs
                if int(used) > 0.7 * int(total)
            ]
        if full:
            return self.taken_at_start(full[:1])._replace(severity="warning", tentative=True)
        return None

    def taken_at_start(self, quotes: list[str]) -> Finding:
        name = "JAX" if self.greedy == "jax" else "TensorFlow"
        summary = f"{name} takes most of the card when it starts, which leaves no room beside it."
        return PREALLOCATED.reported(summary, quotes, grow_on_demand(self.greedy))

    def too_large(self, quotes: list[str]) -> Finding:
        measured = len(quotes) > 1
        return TOO_LARGE.reported(
            "The job needs more memory than the card has."
            + ("" if measured else " Nothing here shows another holder."),
            quotes,
            Fix("use a smaller batch or input, half precision, or gradient checkpointing"),
            *([] if measured else [_PS._replace(description="make sure that the card is free")]),
        )

    def held(self, quotes: list[str]) -> Finding:
        account = self.account
        nobody = self.ticket.shows(NOBODY) or (account and _has_gap(account))
        if nobody and not (self.oom and len(self.oom.listed) > 0):
            return self.unaccounted(account, quotes)
        moves = free_card(account, self.ledger, self.environment) if account and self.ledger else []
        quotes = [*quotes, _usage(account) if account else ""]
        summary = "Other processes hold the memory that this job needs."
        return HELD_BY_OTHERS.reported(summary, quotes, *list(moves)[:-1], _PS)

    def unaccounted(self, account: Account | None, quotes: list[str]) -> Finding:
        listed = {
            entry.listed.pid
            for a in (self.ledger.accounts if self.ledger else ())
            for entry in a.entries
        }
        holders = self.ledger.holders.processes.values() if self.ledger else ()
        suspects = [
            f"Suspect: {p.describe()} has the device open, and is not listed."
            for p in holders
            if p.pid not in listed and not re.match(r"nvidia-|Xorg", p.name)
        ]
        return UNACCOUNTED.reported(
            "Memory is in use that no listed process explains: a dead job's leftovers, or a "
            "neighbouring container.",
            [*quotes, _usage(account) if account else "", *suspects[:8]],
            _PS._replace(description="on the host, see who holds it and whether it has leaked"),
        )


def _is_full(account: Account, share: float = _NEARLY_FULL) -> bool:
    return (account.device.used_mib or 0) > share * (account.device.total_mib or 1e12)


def _has_gap(account: Account) -> bool:
    return account.has_gap and (account.unaccounted_mib or 0) > _GAP_MIB


def _usage(account: Account) -> str:
    device, listed = account.device, account.attributed_mib
    by_whom = "" if account.unknown else f", and listed processes hold {size(listed)}"
    return (
        f"{device.label} has {size(device.used_mib or 0)} of {size(device.total_mib or 0)} in "
        f"use{by_whom}."
    )


def _check_for(rule: Rule) -> object:
    def by_cause(cause: Cause) -> Verdicts:
        if cause.finding.rule is rule:
            yield cause.finding

    declare: Callable[[Callable[..., Verdicts]], object] = ticket_check(rule)
    return declare(by_cause)


too_large = _check_for(TOO_LARGE)
fragmented = _check_for(FRAGMENTED)
held_by_others = _check_for(HELD_BY_OTHERS)
unaccounted = _check_for(UNACCOUNTED)
preallocated = _check_for(PREALLOCATED)
