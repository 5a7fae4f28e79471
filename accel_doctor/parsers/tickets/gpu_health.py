"""The health of the GPUs in a ticket: `nvidia-smi -q`, `nvidia-smi nvlink -s` and its warnings."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from accel_doctor.api import parser, pattern
from accel_doctor.facts.devices import Device, UnnumberedDevices
from accel_doctor.facts.health import (
    MOST_GPUS,
    Clocks,
    FabricState,
    MemoryErrors,
    NvLinks,
    PcieLink,
    Readings,
)
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge import health
from accel_doctor.parsers.tickets.smi_query import Block, Query, read_query
from accel_doctor.vendors.tables import BUS

NVLINK_LINE = pattern(
    r"^GPU (?P<gpu>\d{1,3}): [^(]{1,80} \(UUID: GPU-|"
    r"^Link (?P<link>\d{1,2}): (?:(?P<down><?inactive>?)|[\d.]{1,9} GB/s|<?sleep)|"
    r"(?P<none>(?i:all links are inactive))",
    *("(UUID: GPU-", "Link "),
    "links are inactive",
)
CORRUPT_INFOROM = pattern(rf"infoROM is corrupted at gpu ({BUS})", "infoROM is corrupted")
ASKS_FOR_SOME = pattern(r"nvidia-smi [^|\n]{0,40}(?:-i ?|--id=)\w", "nvidia-smi ")
_EVENTS = {
    "Idle": health.IDLE,
    "SW Power Cap": health.POWER_CAP,
    "HW Slowdown": health.HW_SLOWDOWN,
    "SW Thermal Slowdown": health.SW_THERMAL,
    "HW Thermal Slowdown": health.HW_THERMAL,
    "HW Power Brake Slowdown": health.POWER_BRAKE,
}
_OF_A_MOMENT = (*_EVENTS, "Utilization/", "GPU Current Temp", "Clocks/", "Link Width/", "PCIe Gen")
_COMPLAINTS = (
    ("Bandwidth", "Degraded"),
    ("Route Recovery in progress", "True"),
    ("Route Unhealthy", "True"),
    ("Access Timeout Recovery", "True"),
)


class _Values(NamedTuple):
    """One GPU's. Where a key has several, the largest counts."""

    by_path: Mapping[str, Sequence[str]]

    def words(self, *paths: str) -> list[str]:
        return [value for path in paths for value in self.by_path.get(path, ()) if value != "N/A"]

    def numbers(self, *paths: str) -> list[int]:
        found = (re.match(r"\d{1,18}", value) for value in self.words(*paths))
        return [int(match[0]) for match in found if match]

    def number(self, *paths: str) -> int | None:
        return max(self.numbers(*paths), default=None)

    def total(self, prefix: str) -> int | None:
        numbers = [self.number(path) for path in self.by_path if path.startswith(prefix)]
        known = [number for number in numbers if number is not None]
        return sum(known) if known else None

    def flag(self, *paths: str) -> bool | None:
        answers = {"Yes", "No"} & {*self.words(*paths)}
        return "Yes" in answers if answers else None


class QueriedGpus(NamedTuple):
    """The GPUs of a pasted query, in its order. The number of each is -1 unless it is certain."""

    devices: tuple[Device, ...]
    are_all: bool


@parser("ticket", rare=True)
def queried(capture: dict[str, str], ticket: Ticket) -> QueriedGpus:
    query = read_query(ticket)
    gpus = {bus_id: _joined(blocks) for bus_id, blocks in query.gpus.items()}
    are_all = len(list(filter(None, gpus))) == query.attached
    in_order = [bus_id for bus_id in gpus if bus_id] if are_all else _first_ones(query, ticket)
    devices = [
        Device(
            in_order.index(bus_id) if bus_id in in_order else -1,
            next(iter(values.words("Product Name")), None),
            bus_id=bus_id or None,
            used_mib=values.number("FB Memory Usage/Used"),
            total_mib=values.number("FB Memory Usage/Total"),
            readings=_readings(values),
        )
        for bus_id, values in gpus.items()
    ]
    return QueriedGpus(tuple(d for d in devices if d.bus_id or d.readings != Readings()), are_all)


def _joined(blocks: Sequence[Block]) -> _Values:
    """Of several pastes the worst counts, since the ticket was written about that.

    Load, clocks and link only make sense together, so they come from one paste.
    """
    every: Block = {}
    for block in blocks:
        for path, values in block.items():
            every.setdefault(path, []).extend(values)
    worst = max(blocks, key=lambda block: _gravity(_Values(block)))
    return _Values({**every, **{p: v for p, v in worst.items() if p.startswith(_OF_A_MOMENT)}})


def _gravity(values: _Values) -> tuple[int, ...]:
    readings = _readings(values)
    events, link = sum(readings.clocks.events), readings.pcie
    load = readings.utilization
    is_busy = not events & health.IDLE if load is None else load >= health.BUSY_PERCENT
    return (
        events & (health.POWER_BRAKE | health.HW_THERMAL),
        is_busy,
        events & health.SW_THERMAL,
        -(link.width or 0) * (link.generation or 1),
    )


def _first_ones(query: Query, ticket: Ticket) -> list[str]:
    """A block has no index. Where a paste was only cut at its end, each minor is its position."""
    listed = [bus_id for bus_id in query.gpus if bus_id]
    minors = [_joined(query.gpus[bus_id]).number("Minor Number") for bus_id in listed]
    agree = all(minor in (position, None) for position, minor in enumerate(minors))
    is_the_start = query.attached and minors[:1] == [0] and None not in minors[:-1]
    return listed if is_the_start and agree and not ticket.search(ASKS_FOR_SOME) else []


def _readings(values: _Values) -> Readings:
    return Readings(
        utilization=values.number("Utilization/Gpu", "Utilization/GPU"),
        temperature=values.number("GPU Current Temp"),
        memory=MemoryErrors(
            uncorrected=values.total("Volatile"),
            uncorrected_ever=values.total("Aggregate"),
            remapped_rows=values.number("Remapped Rows/Uncorrectable Error"),
            retired_pages=values.total("Retired Pages/"),
            remap_failed=values.flag("Remapping Failure Occurred"),
            sram_limit_exceeded=values.flag("SRAM Threshold Exceeded"),
            unrepairable=values.flag("Unrepairable Memory"),
            remap_pending=values.flag(
                "Remapped Rows/Pending", "Retired Pages/Pending", "Pending Page Blacklist"
            ),
            repair_pending=values.flag("Channel Repair Pending", "TPC Repair Pending"),
        ),
        recovery_action=_recovery_action(values),
        clocks=Clocks(
            _events(values),
            min(values.numbers("Clocks/SM"), default=None),
            values.number("Max Clocks/SM"),
            values.number("Current Power Limit", "Enforced Power Limit"),
            values.number("Default Power Limit"),
        ),
        pcie=PcieLink(
            *(
                values.number(f"{heading}/{key}")
                for heading in ("Link Width", "PCIe Generation")
                for key in ("Current", "Max")
            )
        ),
        fabric=_fabric(values),
    )


def _recovery_action(values: _Values) -> int | None:
    actions = [health.recovery_action(words) for words in values.words("GPU Recovery Action")]
    older = {"Reset Required": health.RESET, "Drain and Reset Recommended": health.DRAIN_AND_RESET}
    for key, action in older.items():
        if (is_set := values.flag(key)) is not None:
            actions.append(action if is_set else 0)
    return max((action for action in actions if action is not None), default=None)


def _events(values: _Values) -> tuple[int, ...]:
    active = {name for name in _EVENTS if "Active" in values.words(name)}
    if "Not Active" in values.words("Idle"):
        active.discard("Idle")
    was_shown = {"Active", "Not Active"} & {*values.words(*_EVENTS)}
    return (sum(_EVENTS[name] for name in active),) if was_shown else ()


def _fabric(values: _Values) -> FabricState | None:
    shown = {state.lower() for state in values.words("Fabric/State")}
    state = next((state for state in health.FABRIC_STATES.values() if state in shown), None)
    if state != "completed":
        return FabricState(state) if state else None
    statuses = values.words("Fabric/Status")
    failure = next((s for s in statuses if not re.search("(?i)success|not supported", s)), "")
    complaints = [
        text
        for text, (key, word) in zip(health.FABRIC_COMPLAINTS, _COMPLAINTS)
        if word in values.words(f"Fabric/{key}")
    ]
    for text, word in zip(health.FABRIC_SUMMARIES.values(), ("Unhealthy", "Limited Capacity")):
        if word in values.words("Fabric/Summary"):
            complaints = complaints or [text]
    return FabricState(state, failure, tuple(complaints))


def _nvlinks(ticket: Ticket) -> dict[int, NvLinks]:
    states: dict[int, dict[int, bool]] = {}
    number = None
    for line in ticket.matches(NVLINK_LINE) if "ink" in ticket.text else ():
        if line["gpu"]:
            number = int(line["gpu"])
        elif number is not None and number < MOST_GPUS:
            links = states.setdefault(number, {})
            if line["link"]:
                links[int(line["link"])] = links.get(int(line["link"]), True) and not line["down"]
    return {
        number: NvLinks(*(tuple(n for n in links if links[n] is up) for up in (True, False)))
        for number, links in states.items()
    }


def with_health(listed: Sequence[Device], queried: QueriedGpus, ticket: Ticket) -> list[Device]:
    """The GPUs that the ticket numbers, with all that it shows of their health."""
    devices = {gpu.number: gpu for gpu in listed}
    for found in queried.devices:
        if twin := _twin(found, listed):
            devices[twin.number] = twin._replace(
                name=found.name or twin.name,  # A table cuts a long name.
                bus_id=twin.bus_id or found.bus_id,
                readings=_merged(found.readings, twin.readings),
            )
        elif found.number >= 0:
            devices.setdefault(found.number, found)
    links, corrupt = _nvlinks(ticket), _with_a_corrupt_inforom(ticket)
    return [
        gpu._replace(
            readings=gpu.readings._replace(
                nvlinks=links.get(number), inforom_corrupt=gpu.bus_id in corrupt
            )
        )
        for number, gpu in devices.items()
    ]


def _twin(found: Device, listed: Sequence[Device]) -> Device | None:
    by_bus = (gpu for gpu in listed if found.bus_id and gpu.bus_id == found.bus_id)
    by_number = (gpu for gpu in listed if not gpu.bus_id and gpu.number == found.number)
    return next(by_bus, None) or next(by_number, None)


def _merged(queried: Readings, in_a_table: Readings) -> Readings:
    """The query's own readings belong together, but the table may have caught more errors."""
    counts = [
        r.memory.uncorrected for r in (queried, in_a_table) if r.memory.uncorrected is not None
    ]
    return queried._replace(memory=queried.memory._replace(uncorrected=max(counts, default=None)))


def _with_a_corrupt_inforom(ticket: Ticket) -> list[str]:
    return [match[1].lower()[-12:] for match in ticket.matches(CORRUPT_INFOROM)][:MOST_GPUS]


def unnumbered(
    numbered: Sequence[Device], queried: QueriedGpus, ticket: Ticket
) -> UnnumberedDevices:
    placed = {gpu.bus_id for gpu in numbered if gpu.bus_id}
    rest = {gpu.bus_id: gpu for gpu in queried.devices if gpu.bus_id not in placed}
    for bus_id in _with_a_corrupt_inforom(ticket):
        if bus_id not in placed:
            gpu = rest.get(bus_id) or Device(-1, bus_id=bus_id)
            rest[bus_id] = gpu._replace(readings=gpu.readings._replace(inforom_corrupt=True))
    return UnnumberedDevices(tuple(rest.values()))
