"""What a user can do about a faulty card now, and what its admin does next."""

from __future__ import annotations

from collections.abc import Sequence

from accel_doctor.api import Fix, SetEnv
from accel_doctor.facts.devices import Device, Inventory
from accel_doctor.facts.vendors import Stack
from accel_doctor_checks.common.cards import Card, Cards
from accel_doctor_checks.common.device_fixes import on_the_host, reboot
from accel_doctor_checks.common.masks import MASK


def use_the_rest(faulty: Sequence[Card], cards: Cards) -> list[Fix]:
    """A mask without these cards. One that is already set is narrowed, and never widened."""
    inventory = faulty[0].inventory
    if not inventory or any(not card.inventory for card in faulty):
        return []
    left_out = [card.device for card in faulty if card.inventory is inventory]
    placed = [device for device in inventory.devices if device.logical is not None]
    candidates = sorted(placed, key=lambda device: device.logical or 0) or inventory.devices
    rest = [device for device in candidates if device not in left_out and device.is_sound]
    stack = next((s for s in cards.stacks if s.vendor.name == inventory.vendor), None)
    if not rest or any(device.partitions for device in candidates):
        return []
    if stack:
        steps = _for_a_vendor(rest, inventory, stack)
    else:
        steps = _for_cuda(rest, inventory, cards.environment.get(MASK))
    others = "card" if len(rest) == 1 else f"{len(rest)} cards"
    return [Fix(f"work on with the other {others}", steps)] if steps else []


def _for_cuda(rest: list[Device], inventory: Inventory, mask: str | None) -> list[SetEnv]:
    places = [device.logical for device in rest if device.logical is not None]
    if mask is not None:
        items = mask.split(",")
        known = places and max(places) < len(items)
        return [SetEnv(MASK, ",".join(items[place].strip() for place in places))] if known else []
    if places:  # With no mask, CUDA's own numbers select, whatever order it has chosen.
        return [SetEnv(MASK, ",".join(map(str, places)))]
    steps = [SetEnv(MASK, ",".join(str(device.number) for device in rest))]
    is_mixed = len({device.name for device in inventory.devices}) > 1
    return [SetEnv("CUDA_DEVICE_ORDER", "PCI_BUS_ID"), *steps] if is_mixed else steps


def _for_a_vendor(rest: list[Device], inventory: Inventory, stack: Stack) -> list[SetEnv]:
    """Each vendor has its own rules, so the new value is tried on our model of them."""
    vendor = stack.vendor
    wanted = [stack.indices[inventory.devices.index(device)] for device in rest]
    names = vendor.masks if vendor.masks_must_agree else (*stack.masks, *vendor.masks)[:1]
    steps = [SetEnv(name, ",".join(map(str, wanted))) for name in names]
    values = {**stack.masks, **{step.name: step.value or "" for step in steps}}
    return steps if vendor.select(stack.indices, values) == wanted else []


def selector(faulty: Sequence[Card], cards: Cards) -> str:
    """What names these GPUs to `nvidia-smi -i` on their host, or nothing."""
    if cards.indices_are_the_hosts and all(card.inventory for card in faulty):
        return ",".join(str(card.device.number) for card in faulty)
    addresses = [card.device.bus_id or "" for card in faulty]
    return ",".join(addresses) if all(addresses) else ""


def reset(faulty: Sequence[Card], cards: Cards) -> list[Fix]:
    host = cards.host
    if host.windows or host.wsl:
        return [reboot(host)]
    who = "have the cluster's admins " if cards.environment.in_slurm_job else ""
    which = selector(faulty, cards) if faulty[0].is_nvidia else ""
    steps = [host.as_root("nvidia-smi", "-r", "-i", which)] if which else []
    what = f"{who}reset the card{on_the_host(host)} once its jobs have ended"
    return [Fix(what, steps, "changes-system"), reboot(host, ", if the reset is refused")]


def reseat(faulty: Sequence[Card], cards: Cards) -> list[Fix]:
    return [Fix("have the card reseated, and then its riser and its slot tested")]


def replace(faulty: Sequence[Card], cards: Cards) -> list[Fix]:
    return [
        Fix(
            "have the card replaced, since no reset mends this. In a cloud, note its UUID and take "
            "another machine: the same card is often handed out again"
        )
    ]
