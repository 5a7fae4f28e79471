"""The lines that head `checkpoint`: what the file holds."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Section, view
from accel_doctor.facts.checkpoints import CheckpointFile
from accel_doctor_checks.common.wording import counted, file_size

_FORMATS = {
    "torch-zip": "torch zip",
    "torch-legacy": "torch legacy",
    "torchscript": "TorchScript",
    "paddle": "Paddle",
    "pickle": "plain pickle",
    "index": "index of a sharded model",
    "distributed": "torch.distributed.checkpoint",
}


@view(("checkpoint",))
def overview(file: CheckpointFile) -> Iterator[Section]:
    heading = f"{file.path}: {_FORMATS.get(file.format, file.format)}, {file_size(file.file_bytes)}"
    if file.shards:
        heading += f" in {counted(file.shards, 'file' if file.format == 'folder' else 'shard')}"
    lines = [heading]
    tensors = f"{counted(sum(file.dtypes.values()), 'tensor')}, {file_size(file.tensor_bytes)}"
    if file.dtypes:
        dtypes = ", ".join(f"{count} {name}" for name, count in file.dtypes.items())
        lines.append(f"{tensors}: {dtypes}")
    elif not file.damage:
        lines.append(tensors)
    if file.devices:
        saved = (f"{tag} ({file_size(size)})" for tag, size in file.devices.items())
        lines.append(f"Saved on {', '.join(saved)}")
    elif file.format in ("safetensors", "paddle"):
        lines.append("This format saves no device.")
    if file.verified and not file.damage:
        lines.append(f"{counted(file.verified, 'record')} read; all match their checksums.")
    lines += [f"Not verified: {reason}." for reason in file.unchecked]
    if file.unread:
        lines.append(f"Not read, since their format is not supported: {', '.join(file.unread[:8])}")
    if file.copy:
        lines.append(f"Copy written to {file.copy}")
    yield Section(lines)
