"""The tables of `ps`."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Section, view
from accel_doctor.facts.host import Host
from accel_doctor.facts.processes import Process
from accel_doctor_checks.common.memory_ledger import Account, Entry, Ledger, blind_spot
from accel_doctor_checks.common.unlisted_holders import UnlistedHolders
from accel_doctor_checks.common.wording import counted, duration, size

_SHORT_COLUMNS = ("Device", "PID", "User", "Memory", "Age", "Verdict")
_LONG_COLUMNS = ("Job", "Directory", "Executable", "Command")
_COMMAND_CHARACTERS = 200


def _device(account: Account) -> str:
    return f"{account.device.kind} {account.device.number}"


def _size(mib: int | None) -> str:
    return "?" if mib is None else size(mib)


def _reading(value: int | None, unit: str) -> str:
    return "?" if value is None else f"{value}{unit}"


@view(commands=("ps",))
def memory(ledger: Ledger) -> Iterator[Section]:
    rows = [
        [
            _device(account),
            account.device.name or "?",
            *map(
                _size,
                (account.device.total_mib, account.device.used_mib, account.device.reserved_mib),
            ),
            "?" if account.unknown else size(account.attributed_mib),
            _size(account.unaccounted_mib),
            _reading(account.device.readings.utilization, "%"),
            _reading(account.device.readings.temperature, "C"),
        ]
        for account in ledger.accounts
    ]
    sizes = ["Total", "Used", "Reserved", "Attributed", "Unaccounted"]
    yield Section(columns=["Device", "Name", *sizes, "Util", "Temp"], rows=rows, beneath=["Name"])


@view(commands=("ps",))
def holders(ledger: Ledger, unlisted: UnlistedHolders, host: Host) -> Iterator[Section]:
    everyone = ledger.holders.processes
    workers: dict[int, list[int]] = {}
    for pid in unlisted.statuses:
        if (head := _head(everyone[pid], ledger, unlisted)) != pid:
            workers.setdefault(head, []).append(pid)
    folded = {pid for pids in workers.values() for pid in pids}

    def row(where: str, process: Process, memory: str, verdict: str) -> list[str]:
        extra = ""
        if process.pid in workers:
            extra = f" +{counted(len(workers[process.pid]), 'worker')}"
        details = (process.job, process.cwd, process.executable, _command(process))
        return [
            where,
            f"{process.pid}{extra}",
            process.user,
            memory,
            duration(process.age_s),
            verdict,
            *(text or "-" for text in details),
        ]

    rows = []
    for account in ledger.accounts:
        for entry in account.entries:
            memory, verdict = _size(entry.listed.memory_mib), _listed_verdict(entry, host)
            if entry.process:
                rows.append(row(_device(account), entry.process, memory, verdict))
            else:
                cells = [_device(account), str(entry.listed.pid), "?", memory, "?", verdict]
                rows.append(cells + ["-"] * len(_LONG_COLUMNS))
    for pid, status in unlisted.statuses.items():
        if pid not in folded:
            held = unlisted.leaking if status.leaked else ledger.accounts
            cards = [account for account in held if account.is_held_by(everyone[pid])]
            where = (
                "all" if len(cards) == len(ledger.accounts) > 2 else ", ".join(map(_device, cards))
            )
            rows.append(row(where or "-", everyone[pid], "-", status.description))
    note = blind_spot(ledger) or ("" if rows else "No process holds a device.")
    yield Section(
        [note] if note else [], _SHORT_COLUMNS + _LONG_COLUMNS, rows, beneath=_LONG_COLUMNS
    )


def _command(process: Process) -> str:
    text = process.command or process.name
    return text if len(text) <= _COMMAND_CHARACTERS else text[:_COMMAND_CHARACTERS] + " ..."


def _head(process: Process, ledger: Ledger, unlisted: UnlistedHolders) -> int:
    """The row under which a worker is folded: its listed job, or its topmost holding ancestor."""
    head = process.pid
    for pid in process.ancestors:
        if pid in ledger.listed:
            return pid
        if (
            pid not in unlisted.statuses
            or unlisted.statuses[pid].leaked != unlisted.statuses[process.pid].leaked
        ):
            break
        head = pid
    return head


def _listed_verdict(entry: Entry, host: Host) -> str:
    if entry.process:
        if entry.process.service:
            return "service"
        return "display" if entry.listed.graphics else "running job"
    if not entry.alive:
        return "ended, but its memory was not freed"
    if host.system != "linux":
        return "display" if entry.listed.graphics else "running"
    return "outside this container, or its host pid" if host.own_pids else "hidden from you"
