"""A checkpoint, as far as it could be read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Prefixed(NamedTuple):
    """A state dict whose keys have a wrapper's segments. `where` is like "['model']"."""

    where: str
    prefixes: Sequence[str]
    example: Sequence[str]  # a key, and the same without them
    collisions: Sequence[str]


class CheckpointFile(NamedTuple):
    """The file or folder that `checkpoint` was given."""

    path: str
    format: str
    shards: int
    file_bytes: int
    tensor_bytes: int
    dtypes: Mapping[str, int]  # how many tensors have each
    devices: Mapping[str, int]  # how many bytes were saved on each
    globals: tuple[str, ...]
    opcodes: frozenset[int]
    protocol: int
    nested_torch: bool  # pickle.dump hides each tensor in a file of its own
    prefixed: tuple[Prefixed, ...]
    damage_kind: str
    damage: str
    copy: str  # what --write wrote
    copy_keeps_keys: bool
    torch_version: str  # of the torch that would load it; asked only for the legacy format
    verified: int | None = None  # how many records --verify found to match their checksums
    unchecked: Sequence[str] = ()  # why --verify could not check some of it
    unread: Sequence[str] = ()  # a folder's files in other formats
