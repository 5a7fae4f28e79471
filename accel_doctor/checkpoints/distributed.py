"""A torch.distributed.checkpoint: `.metadata`, and shards that are archives set end to end."""

from __future__ import annotations

import math
import zipfile
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

from accel_doctor.checkpoints.archives import ZIP_ERRORS, Verifier, Window, find_directory
from accel_doctor.checkpoints.faults import Damaged
from accel_doctor.checkpoints.pickles import Global, Machine, Node, Text


class Item(NamedTuple):
    """One saved value in a shard. `plain` is false for one that an extension has compressed."""

    offset: int
    length: int
    is_tensor: bool = False
    plain: bool = True


class Tensor(NamedTuple):
    dtype: str
    size: int


def is_metadata(root: Any) -> bool:
    maker = root.maker if isinstance(root, Node) else None
    return isinstance(maker, Global) and maker.name == "Metadata" and ".checkpoint" in maker.module


def _field(node: Any, name: str) -> Any:
    state = node.state if isinstance(node, Node) else None
    return state.get(name) if isinstance(state, Node) else None


def _pairs(node: Any) -> list[tuple[Any, Any]]:
    return node.pairs if isinstance(node, Node) else []


def _first(values: Any) -> Any:
    return values[0] if type(values) is tuple and values else None


def tensors(root: Node) -> dict[str, Tensor]:
    found = {}
    for key, entry in _pairs(_field(root, "state_dict_metadata")):
        properties, size = _field(entry, "properties"), _field(entry, "size")
        if not (isinstance(key, Text) and isinstance(properties, Node) and isinstance(size, Node)):
            continue
        dtype = _first(properties.state) or _field(properties, "dtype")
        name = dtype.name if isinstance(dtype, Global) else "unknown"
        bits = "".join(filter(str.isdecimal, name.partition("_")[0]))[:3] or "8"
        shape = _first(size.arguments)
        lengths = [n for n in shape[:64] if isinstance(n, int)] if type(shape) is tuple else []
        found[key.value] = Tensor(name, min(abs(math.prod(lengths)) * int(bits) // 8, 2**62))
    return found


def items_by_shard(root: Node) -> dict[str, list[Item]]:
    shards: dict[str, list[Item]] = {}
    known = tensors(root)
    for index, info in _pairs(_field(root, "storage_data")):
        path, offset, length = (_field(info, n) for n in ("relative_path", "offset", "length"))
        if not (isinstance(path, Text) and isinstance(offset, int) and isinstance(length, int)):
            raise Damaged("damaged", "its metadata does not say where its values are")
        is_tensor = getattr(_field(index, "fqn"), "value", None) in known
        plain = not getattr(_field(info, "transform_descriptors"), "items", None)
        shards.setdefault(path.value, []).append(Item(max(offset, 0), length, is_tensor, plain))
    return shards


def items_from_the_end(file: IO[bytes], size: int) -> Iterator[Item]:
    """With no metadata at hand, each archive tells where the one before it must end."""
    while size:
        if not (directory := find_directory(file, size, slack=0)):
            raise Damaged("truncated", f"the value that ends at byte {size:,} is not whole")
        yield Item(directory.archive_start, size - directory.archive_start)
        size = directory.archive_start


def read_items(
    file: IO[bytes], size: int, items: Sequence[Item], machine: Machine, verifier: Verifier | None
) -> None:
    """Check that each is in its place, and follow the pickles of those that are no tensors."""
    needed = max((item.offset + item.length for item in items), default=0)
    if needed > size:
        raise Damaged("truncated", f"it has {size:,} of {needed:,} bytes")
    file.seek(0)
    is_zip = file.read(9)[4:] != b"\0\0\0\0{"  # else safetensors
    for item in items:
        if not (item.plain and is_zip):
            if verifier:
                verifier.skip("its shards are not plain torch archives")
            continue
        directory = find_directory(file, item.offset + item.length, slack=0)
        if not directory or directory.archive_start != item.offset:
            raise Damaged("damaged", f"no whole value is at byte {item.offset:,}")
        if verifier or not item.is_tensor:
            _read_archive(file, item, machine, verifier)


def _read_archive(file: IO[bytes], item: Item, machine: Machine, verifier: Verifier | None) -> None:
    try:
        with zipfile.ZipFile(Window(file, item.offset, item.length)) as archive:
            if verifier:
                verifier.verify(archive)
            for record in archive.infolist():
                if record.filename.endswith("/data.pkl") and not item.is_tensor:
                    machine.load(archive.open(record), record.file_size)
    except ZIP_ERRORS:
        raise Damaged("damaged", f"the value at byte {item.offset:,} cannot be read") from None
