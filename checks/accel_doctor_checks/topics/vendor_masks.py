"""`explain` for each vendor's visibility variables: the rules, then their effect here."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Section, SetEnv, other_vendors, shown_commands, topic
from accel_doctor.facts.devices import Inventory
from accel_doctor.facts.host import Environment, Host

_VENDOR_OF = {
    name: vendor for vendor in other_vendors() for name in vendor.masks if "CUDA" not in name
}


@topic(*_VENDOR_OF)
def mask(
    name: str, host: Host, environment: Environment, inventories: list[Inventory] | None
) -> Iterator[Section]:
    vendor, value = _VENDOR_OF[name], environment.get(name)
    heading = (
        f"{name} chooses the {vendor.title} cards that a process sees, and numbers them again "
        "from 0."
    )
    yield Section([heading, *(f"- {rule}" for rule in vendor.mask_rules)])
    prefix = vendor.device_prefix
    rows = [
        [card.label, "hidden or unknown" if card.logical is None else f"{prefix}:{card.logical}"]
        for inventory in inventories or ()
        if inventory.vendor == vendor.name
        for card in inventory.devices
    ]
    here = f"Here it is {'not set' if value is None else repr(value)}."
    if not rows:
        here += " No card answers."
        here += f" For example, with 2,5 card 2 is {prefix}:0 and card 5 is {prefix}:1."
    yield Section([here], ["Card", "Seen as"], rows)
    to_set = vendor.masks if vendor.masks_must_agree else vendor.masks[:1]
    steps = [SetEnv(variable, "0,1") for variable in to_set]
    yield Section(["For this shell:", *shown_commands(steps, host.shells)])
