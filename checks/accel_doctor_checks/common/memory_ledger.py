"""Splits each device's memory into what the driver's process list explains, and the rest."""

from __future__ import annotations

from typing import NamedTuple

from accel_doctor.api import Outcome, parser
from accel_doctor.facts.devices import Device, DeviceProcess, Inventory
from accel_doctor.facts.host import Host
from accel_doctor.facts.processes import Holders, Process
from accel_doctor_checks.common.wording import counted

# Less than any context takes, and more than the driver's own overhead for a few processes.
_NOISE_MIB, _NOISE_PER_PROCESS_MIB = 200, 16
# A driver that does not report its reserve counts it as used.
_UNREPORTED_RESERVE_SHARE, _UNREPORTED_RESERVE_MIB = 0.015, 512
_SHARES_MEMORY_WITH_THE_CPU = ("GH200", "GB200", "GB300", "GB10")


class Entry(NamedTuple):
    """A row of the driver's list. `process` is None when its pid means nothing here."""

    listed: DeviceProcess
    process: Process | None
    alive: bool
    foreign: bool = False  # the pid may be the host's, for a process in here


class Account(NamedTuple):
    """One card. If its sum cannot be made, `unaccounted_mib` is None and `unknown` says why."""

    inventory: Inventory
    device: Device
    nodes: frozenset[str]  # several, when it is not known which node is this device's
    entries: tuple[Entry, ...]
    unaccounted_mib: int | None
    unknown: str = ""

    @property
    def attributed_mib(self) -> int:
        return sum(entry.listed.memory_mib or 0 for entry in self.entries if entry.alive)

    @property
    def has_gap(self) -> bool:
        """Whether more is unaccounted for than the driver's own use can explain."""
        noise = self.inventory.idle_mib + _NOISE_MIB + _NOISE_PER_PROCESS_MIB * len(self.entries)
        if self.device.reserved_mib is None:
            share = int((self.device.total_mib or 0) * _UNREPORTED_RESERVE_SHARE)
            noise += max(share, _UNREPORTED_RESERVE_MIB)
        return (self.unaccounted_mib or 0) > noise

    @property
    def foreign_mib(self) -> int:
        """What is listed under pids that mean nothing here, and may be the host's for our own."""
        return sum(e.listed.memory_mib or 0 for e in self.entries if e.foreign)

    @property
    def dead_pids(self) -> list[int]:
        return [entry.listed.pid for entry in self.entries if not entry.alive]

    @property
    def lingers(self) -> bool:
        """Whether pages stay in use after their job has ended, so that a gap proves nothing."""
        return any(model in (self.device.name or "") for model in _SHARES_MEMORY_WITH_THE_CPU)

    def is_held_by(self, process: Process) -> bool:
        return not self.nodes.isdisjoint(process.nodes or ())


class Ledger(NamedTuple):
    accounts: tuple[Account, ...]
    holders: Holders

    @property
    def listed(self) -> dict[int, Process]:
        entries = (entry for account in self.accounts for entry in account.entries)
        return {entry.process.pid: entry.process for entry in entries if entry.process}

    @property
    def unexplained(self) -> list[Account]:
        """The cards with memory in use that no process here is known to hold."""
        return [a for a in self.accounts if a.has_gap or (a.foreign_mib and not a.unknown)]


@parser()
def ledger(inventories: list[Inventory], holders: Holders, host: Host) -> Ledger | Outcome:
    accounts = [
        _account(inventory, device, holders, host)
        for inventory in inventories
        for device in inventory.devices
    ]
    if not accounts:
        return Outcome.undetermined("the driver lists no device; `accel-doctor run` tells why")
    return Ledger(tuple(accounts), holders)


def blind_spot(ledger: Ledger) -> str:
    """Why some holders may not have been seen, or nothing."""
    if ledger.holders.unsupported:
        return "This system does not show who holds a device: only the driver's own list is known."
    if ledger.holders.hidden:
        return "Other users' processes are hidden from you, so finding no holder proves nothing."
    if denied := ledger.holders.denied:
        processes = counted(denied, "process", "processes")
        return f"{processes} could not be inspected, so finding no holder proves nothing."
    return ""


def _account(inventory: Inventory, device: Device, holders: Holders, host: Host) -> Account:
    entries = tuple(_entry(listed, inventory, holders, host) for listed in device.processes)
    account = Account(inventory, device, _nodes(inventory, device, holders), entries, None)
    if device.health == "unresponsive" and not device.processes_complete:
        return account._replace(unknown="the driver does not answer")
    if device.used_mib is None:
        return account._replace(unknown="its memory cannot be read")
    if device.used_mib and (
        host.wsl or host.windows or host.jetson or not device.processes_complete
    ):
        return account._replace(unknown="the driver does not list all that holds it")
    if any(entry.alive and entry.listed.memory_mib is None for entry in entries):
        return account._replace(unknown="the driver does not say how much each process holds")
    return account._replace(unaccounted_mib=max(device.used_mib - account.attributed_mib, 0))


def _entry(listed: DeviceProcess, inventory: Inventory, holders: Holders, host: Host) -> Entry:
    process = holders.processes.get(listed.pid)
    if not (process and process.nodes) and listed.pid in holders.dead_contexts:
        return Entry(listed, None, alive=False)
    # In a pid namespace the driver may give the host's pids, and one can match a local stranger.
    foreign = host.own_pids and (host.gvisor or not inventory.lists_own_pids)
    if process and process.nodes == () and foreign and not host.wsl:
        process = None
    cannot_tell = foreign or listed.pid in holders.unseen or holders.hidden
    return Entry(listed, process, bool(process) or cannot_tell, foreign and not process)


def _nodes(inventory: Inventory, device: Device, holders: Holders) -> frozenset[str]:
    def card_nodes(process: Process) -> set[str]:
        ours = (node for node in process.nodes or () if node.startswith(inventory.node_prefix))
        return {node for node in ours if node[len(inventory.node_prefix) :].isdigit()}

    def known_node(device: Device) -> str | None:
        """A listed job that holds a single card's node tells which node that card has."""
        jobs = (holders.processes.get(listed.pid) for listed in device.processes)
        sole = (nodes.pop() for job in jobs if job and len(nodes := card_nodes(job)) == 1)
        return device.node or next(sole, None)

    if node := known_node(device):
        return frozenset([node])
    held = {node for process in holders.processes.values() for node in card_nodes(process)}
    return frozenset(held - {known_node(other) for other in inventory.devices})
