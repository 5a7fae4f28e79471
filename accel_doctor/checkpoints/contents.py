"""Finds the tensors, storages and state dicts among a pickle's inert nodes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from accel_doctor.checkpoints.faults import beyond
from accel_doctor.checkpoints.pickles import PERSISTENT, Blob, Global, Machine, Node, Text

MAX_NESTING = 200
PADDLE_NAMES = "StructuredToParameterName@@"

_STORAGE_TYPES = {
    "Double": ("float64", 8), "Float": ("float32", 4), "Half": ("float16", 2),
    "BFloat16": ("bfloat16", 2), "Long": ("int64", 8), "Int": ("int32", 4), "Short": ("int16", 2),
    "Char": ("int8", 1), "Byte": ("uint8", 1), "Bool": ("bool", 1), "QInt32": ("qint32", 4),
    "ComplexDouble": ("complex128", 16), "ComplexFloat": ("complex64", 8),
}  # fmt: skip
_NUMPY_KINDS = {"f": "float", "i": "int", "u": "uint", "c": "complex"}
# These hold their data on the CPU, and name the device to move it to.
_MOVED = ("_rebuild_device_tensor_from_numpy", "_rebuild_device_tensor_from_cpu_tensor")


class Storage(NamedTuple):
    key: str
    tag: Text
    dtype: str
    size: int
    elements: int


class StateDict(NamedTuple):
    where: str
    keys: list[Text]
    metadata: list[Text]


def _name(value: Any) -> str:
    return value.name if isinstance(value, Global) else ""


def _at(values: Any, position: int) -> Any:
    return values[position] if type(values) is tuple and len(values) > position else None


def _unwrapped(node: Node) -> tuple[str, Any]:
    """The function that builds it, and its arguments. A subclass wraps both."""
    if _name(node.maker) in ("_rebuild_from_type", "_rebuild_from_type_v2"):
        return _name(_at(node.arguments, 0)), _at(node.arguments, 2)
    return _name(node.maker), node.arguments


def _storage(node: Any) -> Storage | None:
    if not isinstance(node, Node) or node.maker is not PERSISTENT:
        return None
    kind, key, tag, count = (_at(node.arguments, position) for position in range(1, 5))
    if not (isinstance(key, Text) and isinstance(tag, Text) and isinstance(count, int)):
        return None
    stem = _name(kind).removesuffix("Storage")
    dtype, width = _STORAGE_TYPES.get(stem, (stem.lower(), 1))
    return Storage(key.value, tag, dtype, max(count, 0) * width, count)


def storages(machine: Machine) -> list[Storage]:
    """Every use of one. Tied weights use one key twice."""
    return [storage for node in machine.calls if (storage := _storage(node))]


def moved_tags(machine: Machine) -> list[Text]:
    tags = (
        _at(arguments, 2) for name, arguments in map(_unwrapped, machine.calls) if name in _MOVED
    )
    return [tag for tag in tags if isinstance(tag, Text)]


def torch_dtypes(machine: Machine) -> Iterator[str]:
    """One for each tensor. A sparse one counts as its indices and its values."""
    for name, arguments in map(_unwrapped, machine.calls):
        if name == "_rebuild_tensor_v3":
            yield _name(_at(arguments, 6))
        elif name == "_rebuild_meta_tensor_no_storage":
            yield _name(_at(arguments, 0))
        elif name.startswith("_rebuild") and (storage := _storage(_at(arguments, 0))):
            yield storage.dtype


def numpy_arrays(machine: Machine) -> Iterator[tuple[str, int]]:
    """The dtype and the size of each array."""
    for node in machine.calls:
        if _name(node.maker) == "_reconstruct":
            shape, dtype = _at(node.state, 1), _at(node.state, 2)
        elif _name(node.maker) == "_frombuffer":
            shape, dtype = _at(node.arguments, 2), _at(node.arguments, 1)
        else:
            continue
        code = _at(dtype.arguments, 0) if isinstance(dtype, Node) else None
        text = code.value if isinstance(code, Text) else "?"
        size = width = int(text[1:]) if text[1:].isdecimal() and len(text) < 4 else 0
        for length in shape[:64] if type(shape) is tuple else ():
            size = min(size * max(length, 0), 2**62) if isinstance(length, int) else 0
        named = f"{_NUMPY_KINDS[text[0]]}{width * 8}" if text[:1] in _NUMPY_KINDS else text[:20]
        yield "bool" if text == "b1" else named, size


def _is_tensor(value: Any) -> bool:
    name = _name(value.maker) if isinstance(value, Node) else ""
    return name.startswith("_rebuild") or name in ("_reconstruct", "_frombuffer")


def _pairs(node: Node) -> list[tuple[Any, Any]]:
    """Python 2 gave an OrderedDict its items as a list of lists."""
    listed = _at(node.arguments, 0)
    if _name(node.maker) != "OrderedDict" or not isinstance(listed, Node):
        return node.pairs
    rows = (row.items for row in listed.items if isinstance(row, Node))
    return [(row[0], row[1]) for row in rows if len(row) == 2]


def _state_dict(node: Node, where: str) -> StateDict | None:
    pairs = [(k, v) for k, v in _pairs(node) if getattr(k, "value", None) != PADDLE_NAMES]
    if not pairs or not all(isinstance(key, Text) for key, _ in pairs):
        return None
    metadata = node.state.get("_metadata") if isinstance(node.state, Node) else None
    if not isinstance(metadata, Node):
        if 2 * sum(_is_tensor(value) for _, value in pairs) <= len(pairs):
            return None
        metadata = Node()
    described = [key for key, _ in _pairs(metadata) if isinstance(key, Text)]
    return StateDict(where, [key for key, _ in pairs], described)


def state_dicts(root: Any) -> list[StateDict]:
    found: list[StateDict] = []
    seen = set()
    waiting: list[tuple[Any, str, int]] = [(root, "", 0)]
    while waiting:
        value, where, depth = waiting.pop()
        if not isinstance(value, (Node, tuple)) or isinstance(value, (Blob, Global)):
            continue
        if id(value) in seen or _is_tensor(value):
            continue
        if depth > MAX_NESTING:
            raise beyond(f"{MAX_NESTING} levels of nesting")
        seen.add(id(value))
        children: list[tuple[Any, Any]] = list(
            enumerate(value.items if isinstance(value, Node) else value)
        )
        if isinstance(value, Node):
            found += filter(None, [_state_dict(value, where)])
            children += [*_pairs(value), (None, value.state)]
        for key, child in reversed(children):
            if isinstance(child, (Node, tuple)):
                label = (
                    key.value if isinstance(key, Text) else key if isinstance(key, int) else None
                )
                step = "" if label is None else f"[{label!r}]"
                waiting.append((child, (where + step)[:200], depth + 1))
    return found


def nested_torch(machine: Machine) -> list[Node]:
    """The storages that plain pickle.dump saved, each as the bytes of a file of its own."""
    return [node for node in machine.calls if _name(node.maker) == "_load_from_bytes"]
