"""Joins what the kernel and each vendor's tool say about its cards."""

from __future__ import annotations

import re

from accel_doctor.api import Json, Outcome, parser
from accel_doctor.facts.devices import Device, Inventory
from accel_doctor.facts.host import Environment, PciBus
from accel_doctor.facts.vendors import SmiReading, Stack, Vendor
from accel_doctor.parsers.host import nodes
from accel_doctor.vendors import MARKS, vendor

_NVIDIA, _NVIDIA_MASK = "10de", "CUDA_VISIBLE_DEVICES"


@parser("vendors")
def stacks(capture: Json, bus: PciBus | None, environment: Environment) -> list[Stack | Outcome]:
    found = (_stack(vendor(name), seen, bus, environment) for name, seen in capture.items())
    return [stack for stack in found if stack]


def _stack(
    maker: Vendor, seen: Json, bus: PciBus | None, environment: Environment
) -> Stack | Outcome | None:
    on_bus = bus.devices if bus else ()
    cards = tuple(card for card in on_bus if maker.is_card(card) and card.driver != "vfio-pci")
    reading, problem, stall = _reading(maker, seen["runs"])
    beside_nvidia = any(card.vendor == _NVIDIA for card in on_bus)
    # Beside an NVIDIA card, another GPU drives a screen unless it is set up for computing.
    if maker.makes_display_gpus and beside_nvidia and not (cards and seen["runs"]):
        return None
    if not (cards or reading or (seen["nodes"] and not maker.makes_display_gpus)):
        asked_in_vain = seen["runs"] and not MARKS[maker.name].system
        return Outcome.undetermined(stall or problem) if asked_in_vain else None
    devices = (
        reading.devices if reading else () if seen["runs"] else _in_sysfs(maker, seen["cards"])
    )
    node_at = {
        address: card["nodes"][0] for address, card in seen["cards"].items() if card["nodes"]
    }
    printed = reading.driver_version if reading else None
    in_kernel = re.search(r"\d+(\.\d+)+", seen["version"])
    names = (name for name in maker.masks if not (beside_nvidia and name == _NVIDIA_MASK))
    return Stack(
        vendor=maker,
        cards=cards,
        nodes=nodes(seen["nodes"]),
        module_loaded=seen["module_loaded"] or any(card.driver for card in cards),
        probe_error=seen["probe_error"],
        driver_version=real_driver(maker, printed) or (in_kernel.group() if in_kernel else None),
        devices=tuple(
            d._replace(kind=maker.kind, node=node_at.get(d.bus_id, d.node)) for d in devices
        ),
        problem=problem,
        stall=stall,
        masks={name: value for name in names if (value := environment.get(name)) is not None},
    )


def real_driver(maker: Vendor, printed: str | None) -> str | None:
    return None if printed == maker.pretended_driver else printed


def _reading(maker: Vendor, runs: Json) -> tuple[SmiReading | None, str, str | None]:
    """The reading, else why there is none, and how the tool hung or crashed."""
    tool = MARKS[maker.name].tools[0]
    if not runs:
        return None, f"{maker.title}'s {tool} is not installed", None
    readings = {name: maker.read(run["output"]) for name, run in runs.items()}
    details = readings.pop("details", None)
    reading = next((found for found in readings.values() if found and found.devices), None)
    if reading and details:
        node_at = {device.bus_id: device.node for device in details.devices}
        placed = (device._replace(node=node_at.get(device.bus_id)) for device in reading.devices)
        reading = reading._replace(devices=tuple(placed))
    first = runs["table"]
    if first["status"] in ("timeout", "crashed"):
        return reading, "", f"{tool}: {first['detail']}"
    said = " ".join(first["output"].strip().splitlines()[:2])[:200]
    return reading, "" if reading else f"{tool} lists no device: {said or first['detail']}", None


def _in_sysfs(maker: Vendor, cards: Json) -> tuple[Device, ...]:
    def size(text: str | None) -> int | None:
        return int(text) >> 20 if text and text.isdecimal() else None

    running = [(address, card) for address, card in cards.items() if card["nodes"]]
    return tuple(
        Device(
            number,
            card.get("name") or f"{maker.title} {maker.kind}",
            bus_id=address,
            used_mib=size(card.get("used")),
            total_mib=size(card.get("total")),
        )
        for number, (address, card) in enumerate(running)
    )


def inventory_of(
    maker: Vendor, driver: str | None, devices: tuple[Device, ...], usable: int | None
) -> Inventory:
    return Inventory(
        vendor=maker.name,
        driver_version=driver,
        devices=devices,
        usable=usable,
        device_prefix=maker.device_prefix,
        node_prefix=MARKS[maker.name].node_prefix if maker.name in MARKS else "",
        mask_variable=maker.masks[0] if maker.masks else "",
        torch_type=maker.torch_type,
        idle_mib=maker.idle_mib,
    )


@parser()
def inventories(stacks: list[Stack]) -> list[Inventory]:
    return [_inventory(stack) for stack in stacks]


def _inventory(stack: Stack) -> Inventory:
    order = stack.visible
    devices = tuple(
        _with_node(device, stack)._replace(
            logical=order.index(index) if order and index in order else None
        )
        for index, device in zip(stack.indices, stack.devices)
    )
    usable = sum(device.health == "ok" and device.logical is not None for device in devices)
    known = bool(devices) and order is not None
    return inventory_of(stack.vendor, stack.driver_version, devices, usable if known else None)


def _with_node(device: Device, stack: Stack) -> Device:
    """A table's index need not be its node's number, so a node is named only when it is certain."""
    paths = [node.path for node in stack.card_nodes]
    if len(paths) == len(stack.devices) == 1:
        return device._replace(node=paths[0])
    return device if device.node in paths else device._replace(node=None)
