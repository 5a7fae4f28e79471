"""device.too-few: fewer devices are usable than the job or --expect-devices asks for."""

from __future__ import annotations

from accel_doctor.api import (
    Fix,
    Ignored,
    Outcome,
    Request,
    Rule,
    Verdicts,
    check,
    sign,
    ticket_check,
)
from accel_doctor.facts.devices import Device, Inventory
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import NvidiaStack
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.torch import TorchLibraries
from accel_doctor.knowledge.frameworks import TITLES
from accel_doctor_checks.common.card_faults import Fault
from accel_doctor_checks.common.nvidia_evidence import libcuda_absent

RULE = Rule(
    "device.too-few",
    "Fewer devices are usable than the job or --expect-devices asks for",
    symptom='"The number of required GPUs exceeds the total number of available GPUs", an invalid '
    "device ordinal on the higher ranks, or a job that waits for a missing rank.",
    cause="A mask, a scheduler or a container hides some, or a card is faulty. One whose "
    "finding is ignored with --ignore still counts.",
    fix="Mend the finding above it, if there is one. Otherwise compare with the PCI bus.",
    ignore_when="The expected number is wrong for this node.",
    listed_after=("device", "visibility", "python", "cuda", "cudnn", "torch", *TITLES),
)
MESSAGES = sign(
    "number of required GPUs exceeds the total number of available GPUs",
    "is larger than the number of available GPUs",
    "exceeds available GPUs",
    "we expect the following devices to be available",
)


@check(RULE)
def on_this_machine(
    request: Request,
    host: Host,
    inventories: list[Inventory],
    nvidia: NvidiaStack | None,
    libraries: TorchLibraries | None,
    faults: list[Fault] | None,
    ignored: Ignored | None,
) -> Verdicts:
    expected = request.expect_devices
    if expected is None:
        yield Outcome.not_applicable("only with --expect-devices")
        return
    accepted = ignored.ids if ignored else ()
    faulty = {
        fault.card.device: fault.kind.rule.id
        for fault in reversed(faults or ())
        if fault.kind.rule.id not in accepted and fault.card.device.health == "ok"
    }
    usable = sum(inventory.usable or 0 for inventory in inventories)
    usable = max(usable - sum(device.logical is not None for device in faulty), 0)
    count_unknown = any(inventory.usable is None for inventory in inventories)
    devices = [device for inventory in inventories for device in inventory.devices]
    if usable >= expected:
        yield Outcome.passed(f"{usable} usable")
    elif nvidia and libcuda_absent(nvidia) and libraries and libraries.finds_driver:
        yield Outcome.undetermined("torch finds a driver that accel-doctor cannot ask")
    elif count_unknown and not (devices and len(devices) - len(faulty) < expected):
        yield Outcome.undetermined("the driver did not say how many devices are usable")
    else:
        at_most = len(devices) - len(faulty) if count_unknown else usable
        yield RULE.error(
            f"Expected {expected} devices, but {at_most} can be used.",
            [f"The driver lists {len(devices)}.", *(why_unusable(d, faulty) for d in devices)],
            compare_with_the_bus(host),
        )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, host: Host) -> Verdicts:
    if line := ticket.shows(MESSAGES):
        yield RULE.reported(
            "The job asks for more GPUs than are visible.",
            [line],
            Fix("lower its parallel size, or widen the mask or the allocation"),
            compare_with_the_bus(host),
        )


def compare_with_the_bus(host: Host) -> Fix:
    steps = [["lspci", "-nn"]] if host.manages_driver else []
    return Fix("compare with the cards on the bus, and with what was allocated to you", steps)


def why_unusable(device: Device, faulty: dict[Device, str]) -> str:
    if device in faulty:
        return f"{device.label} is not healthy: see {faulty[device]}."
    if device.health != "ok":
        return f"{device.label} is {device.health}."
    return f"{device.label} is not visible." if device.logical is None else ""
