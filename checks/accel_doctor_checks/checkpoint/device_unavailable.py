"""checkpoint.device-unavailable: tensors were saved on a device that is not here."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.checkpoints import CheckpointFile
from accel_doctor.facts.devices import Inventory
from accel_doctor.facts.processes import Viewer
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge.checkpoints import CUDA_CONTEXT_MIB
from accel_doctor_checks.checkpoint._files import COPY, UNREAD
from accel_doctor_checks.checkpoint._fixes import portable_copy
from accel_doctor_checks.common.wording import counted, file_size, size

RULE = Rule(
    "checkpoint.device-unavailable",
    "A checkpoint was saved on a device that is absent, hidden or too full",
    symptom='"Attempting to deserialize object on a CUDA device", or out of memory in torch.load.',
    cause="Each tensor is restored to the device that it was saved from, before any model sees it. "
    'model.to("cpu") does not affect torch.load.',
    fix='Pass map_location="cpu", or write a copy with `accel-doctor checkpoint FILE --write OUT`.',
    ignore_when="Your code already passes map_location.",
    explains=("visibility.invalid-ordinal", "memory.workload-too-large", "memory.held-by-others"),
    sources="torch/serialization.py; measured with torch 2.13.",
    listed_after=("checkpoint.key-prefix", "checkpoint.weights-only"),
)
_EXAMINED_TYPES = ("cuda", "xpu", "npu", "mps")
ABSENT_DEVICE = sign(
    "deserialize object on", "to map your storages to", "know how to restore data location"
)
_RESTORING = r" in (?:_cuda_deserialize|_deserialize|default_restore_location|restore_location)\b"


@check(RULE, ("checkpoint",))
def cpu_only(file: CheckpointFile) -> Verdicts:
    if file.damage:
        yield UNREAD
    elif file.nested_torch:
        yield Outcome.undetermined("pickle.dump saved its tensors with their devices inside them")


@check(RULE, ("checkpoint",))
def unavailable(file: CheckpointFile, viewer: Viewer, inventories: list[Inventory]) -> Verdicts:
    tags = [tag for tag in file.devices if tag.partition(":")[0] not in ("cpu", "meta")]
    obstacles = {tag: _obstacle(tag, file.devices[tag], inventories) for tag in tags}
    yield from (found for found in obstacles.values() if isinstance(found, Outcome))
    reasons = {tag: found for tag, found in obstacles.items() if isinstance(found, str)}
    if not reasons or file.damage:
        return
    load = "torch.jit.load" if file.format == "torchscript" else "torch.load"
    loaded = "shard" if file.shards else repr(file.path)
    saved = f"It was saved on {', '.join(list(reasons)[:8])}"
    if file.copy:
        yield RULE.info(f"{saved}, and the copy is tagged for the CPU.")
        return
    yield RULE.error(
        f"{saved}, so {load} fails here.",
        [
            *list(reasons.values())[:8],
            f'model.to("cpu") does not affect {load}: each tensor returns to its saved device '
            "first.",
        ],
        Fix(f'load it with {load}({loaded}, map_location="cpu")'),
        *portable_copy(file, viewer, "that loads anywhere"),
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket) -> Verdicts:
    if quote := ticket.shows(ABSENT_DEVICE) or fails_while_restoring(ticket):
        yield RULE.reported(
            "torch.load puts each tensor back on the device that it was saved from, which is "
            "absent or full here.",
            [quote, ticket.line_with(_RESTORING), 'model.to("cpu") does not affect torch.load.'],
            Fix('load it with torch.load(path, map_location="cpu")'),
            Fix("write a copy with CPU tags, with your names for FILE and OUT", [COPY]),
        )


def _obstacle(tag: str, saved_bytes: int, inventories: list[Inventory]) -> str | Outcome | None:
    kind, _, number = tag.partition(":")
    logical = int(number) if number.isdecimal() else 0
    ours = next((inventory for inventory in inventories if inventory.torch_type == kind), None)
    if kind not in _EXAMINED_TYPES:
        return Outcome.undetermined(f"devices of the type {kind!r} are not examined")
    if not ours:
        return f"{tag} is absent: this machine has no {kind} device."
    device = next((device for device in ours.devices if device.logical == logical), None)
    if ours.usable is None and not device:
        return Outcome.undetermined("the driver did not say how many devices are usable")
    if device and device.health != "ok":
        return f"{tag} is {device.label}, which is {device.health}."
    if ours.usable is not None and (not ours.usable or (not device and logical >= ours.usable)):
        hidden = len(ours.devices) - ours.usable
        why = f" {ours.mask_variable} or a fault keeps {hidden} hidden." if hidden > 0 else ""
        return f"{tag} is not available: a job here sees {counted(ours.usable, 'device')}.{why}"
    context_mib = CUDA_CONTEXT_MIB if ours.vendor == "nvidia" else 0
    free_mib = device.free_mib if device else None
    if device and free_mib is not None and (free_mib - context_mib) << 20 < saved_bytes:
        context = f", beside a CUDA context of at least {size(context_mib)}" if context_mib else ""
        return (
            f"{tag} is too full: {file_size(saved_bytes)} go there{context}, and {device.label} "
            f"has {size(free_mib)} free."
        )
    return None


def fails_while_restoring(ticket: Ticket) -> str:
    """The error of a torch.load that was putting tensors back on their saved device."""
    failed = (
        r"out of memory|invalid device ordinal|No CUDA GPUs|Found no NVIDIA|not compiled with CUDA"
    )
    return ticket.line_with(failed) if ticket.line_with(_RESTORING) else ""
