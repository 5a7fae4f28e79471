"""device.none: no supported accelerator was found."""

from __future__ import annotations

from accel_doctor.api import Rule, Verdicts, check
from accel_doctor.facts.devices import Inventory
from accel_doctor.facts.host import Host, PciBus

RULE = Rule(
    "device.none",
    "No supported accelerator was found",
    symptom="torch.cuda.is_available() is False.",
    cause="Neither the PCI bus nor a driver shows one. This is no fault: jobs run on the CPU.",
    fix="If you expected one, check that this is the right node or instance type, and that a "
    "virtual machine or container was given it.",
    ignore_when="You mean to use the CPU.",
)


@check(RULE, commands=("run", "ps"))
def on_this_machine(inventories: list[Inventory], host: Host, bus: PciBus | None) -> Verdicts:
    if inventories:
        return
    evidence = []
    if not bus:
        evidence.append("The PCI bus cannot be read here, so only drivers were asked.")
    if host.windows:
        evidence.append(
            "On Windows only NVIDIA's GPUs are found, and only once their driver is installed."
        )
    elif host.wsl:
        evidence.append("Under WSL a GPU appears once its Windows driver is installed.")
    yield RULE.info("No accelerator was found, so jobs run on the CPU.", evidence)
