"""Each card whose health can be judged, with its Xids, whether it was asked or pasted."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from accel_doctor.api import Outcome, parser
from accel_doctor.facts.devices import Device, Inventory, UnnumberedDevices
from accel_doctor.facts.health import MOST_GPUS, Readings
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.jobs import JobRun
from accel_doctor.facts.nvidia import KernelLog, NvidiaStack, PastedKernelLog, Visibility, XidEvent
from accel_doctor.facts.vendors import Stack
from accel_doctor.knowledge.health import BUSY_PERCENT, is_a_desktop_card
from accel_doctor_checks.common.gpu_faults import Allocation

_MOST_IN_A_DESKTOP = 3


class Card(NamedTuple):
    device: Device
    inventory: Inventory | None  # None: it is an NVIDIA GPU whose index is unknown
    hidden: bool = False  # a mask leaves it out, so no job here can suffer from it
    xids: tuple[XidEvent, ...] = ()
    xids_of_the_job: tuple[XidEvent, ...] = ()  # logged while the job of `run -- COMMAND` ran

    @property
    def readings(self) -> Readings:
        return self.device.readings

    @property
    def model(self) -> str:
        return self.device.name or ""

    @property
    def is_nvidia(self) -> bool:
        return not self.inventory or self.inventory.vendor == "nvidia"

    @property
    def is_busy(self) -> bool:
        return (self.readings.utilization or 0) >= BUSY_PERCENT

    @property
    def name(self) -> str:
        if self.inventory:
            return f"{self.device.kind} {self.device.number}"
        return f"the GPU at {self.device.bus_id}" if self.device.bus_id else "a GPU"

    def says(self, rest: str) -> str:
        """A sentence about this card."""
        return f"{self.name[0].upper()}{self.name[1:]} {rest}."


class Cards(NamedTuple):
    all: tuple[Card, ...]
    host: Host
    environment: Environment
    stacks: tuple[Stack, ...]
    indices_are_the_hosts: bool  # a container or a scheduler's job may count its cards from 0

    def siblings(self, card: Card) -> list[Card]:
        """The other cards of the same model."""
        return [c for c in self.all if c is not card and card.model and c.model == card.model]

    def is_in_a_server(self, card: Card) -> bool:
        """A server's slots are alike, and a desktop's are not."""
        return not is_a_desktop_card(card.model) or len(self.siblings(card)) >= _MOST_IN_A_DESKTOP


class Listed(NamedTuple):
    """Absent if the devices could not be listed, which differs from there being none."""

    inventories: list[Inventory]


@parser()
def listed_devices(inventories: list[Inventory]) -> Listed:
    return Listed(inventories)


@parser()
def cards(
    host: Host,
    environment: Environment,
    listed: Listed | None,
    unnumbered: UnnumberedDevices | None,
    stacks: list[Stack] | None,
    nvidia: NvidiaStack | None,
    visibility: Visibility | None,
    allocation: Allocation | None,
    log: KernelLog | None,
    pasted: PastedKernelLog | None,
    run: JobRun | None,
) -> Cards | Outcome:
    masked = {stack.vendor.name for stack in stacks or () if stack.masks}
    # CUDA may drop a faulty card that the mask names, and that card is then not hidden.
    if visibility and visibility.mask is not None and not _drops_a_card(visibility):
        masked.add("nvidia")
    found = [
        Card(device, inventory, inventory.vendor in masked and _is_hidden(device, inventory))
        for inventory in (listed.inventories if listed else ())
        for device in inventory.devices[:MOST_GPUS]
        if device.health != "denied"
    ]
    found += [Card(device, None) for device in (unnumbered.devices if unnumbered else ())]
    of_the_job = (run.xids if run else None) or ()
    shown = pasted.log.xids if pasted else ()
    # The host's log also tells of other people's GPUs, but what was pasted is meant for us.
    for address in list(dict.fromkeys(event.address for event in shown))[:MOST_GPUS]:
        if not any((card.device.bus_id or "").startswith(address) for card in found):
            found.append(Card(Device(-1, bus_id=f"{address}.0"), None))
    events = list(dict.fromkeys([*(log.xids if log else ()), *of_the_job, *shown]))
    found = [
        card._replace(xids=_on(card, events), xids_of_the_job=_on(card, of_the_job))
        for card in found
    ]
    if not found and not unnumbered and (not listed or listed.inventories):
        return Outcome.undetermined("the driver lists no device")
    if not found:
        return Outcome.not_applicable("no device was found")
    is_whole_host = bool(nvidia and allocation and not allocation.shared and not host.container)
    return Cards(tuple(found), host, environment, tuple(stacks or ()), is_whole_host)


def _drops_a_card(visibility: Visibility) -> bool:
    return len(visibility.visible) < sum(item.gpu is not None for item in visibility.items)


def _is_hidden(device: Device, inventory: Inventory) -> bool:
    is_placed = inventory.usable == 0 or any(d.logical is not None for d in inventory.devices)
    return is_placed and device.logical is None and device.health == "ok"


def _on(card: Card, events: Sequence[XidEvent]) -> tuple[XidEvent, ...]:
    bus_id = card.device.bus_id if card.is_nvidia else None
    return tuple(event for event in events if bus_id and bus_id.startswith(event.address))


def names(cards: Sequence[Card]) -> str:
    """As in "GPU 1 (NVIDIA H200)", or in "GPU 1, GPU 2 and GPU 5"."""
    *others, last = dict.fromkeys(card.name for card in cards)
    if others:
        return f"{', '.join(others)} and {last}"
    return f"{last} ({cards[0].model})" if cards[0].model else last


def indices_of(cards: Sequence[Card]) -> tuple[tuple[str, int], ...]:
    """What `Finding.devices` holds for these cards."""
    return tuple((card.inventory.vendor, card.device.number) for card in cards if card.inventory)
