"""device.too-few: fewer devices are usable than the job or --expect-devices asks for."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Request, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.devices import Inventory
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import NvidiaStack
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.torch import TorchLibraries

RULE = Rule(
    "device.too-few",
    "Fewer devices are usable than the job or --expect-devices asks for",
    symptom='"invalid device ordinal" on the higher ranks, or a job that waits for a missing one.',
    cause="A mask, a scheduler or a container hides some, or a card has failed.",
    fix="Mend the finding above it, if there is one. Otherwise compare with the PCI bus.",
    ignore_when="The expected number is wrong for this node.",
    listed_after=("device", "visibility", "python", "cuda", "cudnn", "torch"),
)
TOO_FEW_FOR_IT = sign(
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
) -> Verdicts:
    expected = request.expect_devices
    if expected is None:
        yield Outcome.not_applicable("only with --expect-devices")
        return
    counts = [inventory.usable for inventory in inventories]
    usable = sum(count or 0 for count in counts)
    devices = [device for inventory in inventories for device in inventory.devices]
    unreached = bool(nvidia and nvidia.libcuda and nvidia.libcuda.load_error)
    if usable >= expected:
        yield Outcome.passed(f"{usable} usable")
    elif unreached and libraries and libraries.finds_driver:
        yield Outcome.undetermined("torch finds a driver that accel-doctor cannot ask")
    elif None in counts and not 0 < len(devices) < expected:
        yield Outcome.undetermined("the driver did not say how many devices are usable")
    else:
        out = [device for device in devices if device.health != "ok" or device.logical is None]
        yield RULE.error(
            f"Expected {expected} devices, but {len(devices) if None in counts else usable} can "
            "be used.",
            [
                f"The driver lists {len(devices)}.",
                *(f"{d.label} is {'not visible' if d.health == 'ok' else d.health}." for d in out),
            ],
            Fix(
                "compare with the cards on the bus, and with what was allocated to you",
                [["lspci", "-nn"]] if host.manages_driver else [],
            ),
        )


@ticket_check(RULE)
def in_a_log(ticket: Ticket) -> Verdicts:
    if quote := ticket.shows(TOO_FEW_FOR_IT):
        yield RULE.reported(
            "The job asks for more GPUs than are visible.",
            [quote],
            Fix("lower its parallel size, or widen the mask or the allocation"),
        )
