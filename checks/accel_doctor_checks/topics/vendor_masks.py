"""`explain` for each vendor's visibility variables: the rules, then their effect here."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Section, SetEnv, other_vendors, shown_commands, topic
from accel_doctor.facts.devices import Inventory
from accel_doctor.facts.host import Environment, Host

_OWNERS = {mask: ours for ours in other_vendors() for mask in ours.masks if "CUDA" not in mask}


@topic(*_OWNERS)
def mask(
    name: str, host: Host, environment: Environment, inventories: list[Inventory] | None
) -> Iterator[Section]:
    ours, value = _OWNERS[name], environment.get(name)
    heading = (
        f"{name} chooses the {ours.title} cards that a process sees, and numbers them again from 0."
    )
    yield Section([heading, *(f"- {rule}" for rule in ours.mask_rules)])
    devices = [d for found in inventories or () if found.vendor == ours.name for d in found.devices]
    prefix = ours.device_prefix
    rows = [
        [d.label, "hidden or unknown" if d.logical is None else f"{prefix}:{d.logical}"]
        for d in devices
    ]
    example = (
        f" No card answers. For example, with 2,5 card 2 is {prefix}:0 and card 5 is {prefix}:1."
    )
    here = f"Here it is {'not set' if value is None else repr(value)}.{'' if rows else example}"
    yield Section([here], ["Card", "Seen as"], rows)
    steps = [
        SetEnv(each, "0,1") for each in (ours.masks if ours.masks_must_agree else ours.masks[:1])
    ]
    yield Section(["For this shell:", *shown_commands(steps, host.shells)])
