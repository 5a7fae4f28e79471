"""checkpoint.device-unavailable: tensors were saved on a device that is not here."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, pattern, sign, ticket_check
from accel_doctor.facts.checkpoints import CheckpointFile
from accel_doctor.facts.devices import Device, Inventory
from accel_doctor.facts.processes import Viewer
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge.checkpoints import CUDA_CONTEXT_MIB
from accel_doctor_checks.checkpoint._damage import UNREADABLE
from accel_doctor_checks.checkpoint._fixes import write_a_copy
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
MESSAGES = sign(
    "deserialize object on", "to map your storages to", "know how to restore data location"
)
# These are about a checkpoint only when they are raised while its tensors are restored.
DEVICE_ERRORS = sign(
    "out of memory",
    "invalid device ordinal",
    "No CUDA GPUs",
    "Found no NVIDIA",
    "not compiled with CUDA",
)
WHILE_RESTORING = pattern(
    r" in (?:_cuda_deserialize|_deserialize|default_restore_location|restore_location)\b",
    "_deserialize",
    "restore_location",
)
_EXAMINED_TYPES = ("cuda", "xpu", "npu", "mps")
_MOST_SHOWN = 8


@check(RULE, ("checkpoint",))
def when_devices_cannot_be_read(file: CheckpointFile) -> Verdicts:
    if file.damage:
        yield UNREADABLE
    elif file.nested_torch:
        yield Outcome.undetermined("pickle.dump saved its tensors with their devices inside them")


@check(RULE, ("checkpoint",))
def in_a_file(file: CheckpointFile, viewer: Viewer, inventories: list[Inventory]) -> Verdicts:
    obstacles: dict[str, str] = {}
    for tag, saved_bytes in file.devices.items():
        obstacle = _obstacle(tag, saved_bytes, inventories)
        if isinstance(obstacle, Outcome):
            yield obstacle
        elif obstacle and len(obstacles) < _MOST_SHOWN:
            obstacles[tag] = obstacle
    if not obstacles or file.damage:
        return
    saved = f"It was saved on {', '.join(obstacles)}"
    if file.copy:
        yield RULE.info(f"{saved}, and the copy is tagged for the CPU.")
        return
    loader = "torch.jit.load" if file.format == "torchscript" else "torch.load"
    yield RULE.error(
        f"{saved}, so {loader} fails here.",
        [*obstacles.values(), _moving_does_not_help(loader)],
        *_fixes(loader, file, viewer),
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket) -> Verdicts:
    quote, frame = ticket.shows(MESSAGES), ticket.shows(WHILE_RESTORING)
    if frame and not quote:
        quote = ticket.shows(DEVICE_ERRORS)
    if quote:
        yield RULE.reported(
            "torch.load puts each tensor back on the device that it was saved from, which is "
            "absent or full here.",
            [quote, frame, _moving_does_not_help("torch.load")],
            *_fixes("torch.load"),
        )


def _moving_does_not_help(loader: str) -> str:
    return (
        f'model.to("cpu") does not affect {loader}: each tensor returns to its saved device first.'
    )


def _fixes(
    loader: str, file: CheckpointFile | None = None, viewer: Viewer | None = None
) -> list[Fix]:
    argument = "path"
    if file:
        argument = "shard" if file.shards else repr(file.path)
    return [
        Fix(f'load it with {loader}({argument}, map_location="cpu")'),
        *write_a_copy("that loads anywhere", file, viewer),
    ]


def _obstacle(tag: str, saved_bytes: int, inventories: list[Inventory]) -> str | Outcome | None:
    """Why tensors with this tag, such as cuda:1, cannot be restored here."""
    kind, _, number = tag.partition(":")
    if kind in ("cpu", "meta"):
        return None
    if kind not in _EXAMINED_TYPES:
        return Outcome.undetermined(f"devices of the type {kind!r} are not examined")
    ours = next((inventory for inventory in inventories if inventory.torch_type == kind), None)
    if not ours:
        return f"{tag} is absent: this machine has no {kind} device."
    logical = int(number) if number.isdecimal() else 0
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
    return _too_full(tag, saved_bytes, device, context_mib) if device else None


def _too_full(tag: str, saved_bytes: int, device: Device, context_mib: int) -> str | None:
    if device.free_mib is None or (device.free_mib - context_mib) << 20 >= saved_bytes:
        return None
    context = f", beside a CUDA context of at least {size(context_mib)}" if context_mib else ""
    return (
        f"{tag} is too full: {file_size(saved_bytes)} go there{context}, and {device.label} "
        f"has {size(device.free_mib)} free."
    )
