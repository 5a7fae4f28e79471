"""How many accelerators there are, of any vendor."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Request, Rule, Verdicts, check
from accel_doctor.facts.devices import Inventory
from accel_doctor.facts.host import Host, PciBus
from accel_doctor.facts.nvidia import NvidiaStack
from accel_doctor.facts.torch import TorchLibraries
from accel_doctor_checks.device_rules import TOO_FEW

NONE = Rule(
    "device.none",
    "No supported accelerator was found",
    symptom="torch.cuda.is_available() is False.",
    cause="Neither the PCI bus nor a driver shows one. This is no fault: jobs run on the CPU.",
    fix="If you expected one, check that this is the right node or instance type, and that a "
    "virtual machine or container was given it.",
    ignore_when="You mean to use the CPU.",
)


@check(NONE, commands=("run", "ps"))
def no_accelerator(inventories: list[Inventory], host: Host, bus: PciBus | None) -> Verdicts:
    if inventories:
        return
    elsewhere = "Under WSL a GPU appears once its Windows driver is installed." if host.wsl else ""
    if host.windows:
        elsewhere = (
            "On Windows only NVIDIA's GPUs are found, and only once their driver is installed."
        )
    yield NONE.info(
        "No accelerator was found, so jobs run on the CPU.",
        ["" if bus else "The PCI bus cannot be read here, so only drivers were asked.", elsewhere],
    )


@check(TOO_FEW)
def too_few(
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
        yield TOO_FEW.error(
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
