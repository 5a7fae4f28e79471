"""Reads one checkpoint's structure, in whichever format, and checks that it is whole."""

from __future__ import annotations

import io
import json
import os
import stat
import struct
import zipfile
import zlib
from collections import Counter
from contextlib import suppress
from typing import IO, Any

from accel_doctor.checkpoints import contents, distributed
from accel_doctor.checkpoints.archives import ZIP_ERRORS, Verifier, find_directory
from accel_doctor.checkpoints.faults import Damaged, beyond
from accel_doctor.checkpoints.pickles import Machine, Node
from accel_doctor.checkpoints.recognition import HEAD_BYTES, recognise, unsupported
from accel_doctor.engine.model import Json, UsageError
from accel_doctor.knowledge.checkpoints import global_name, is_dangerous

MAX_TABLE_BYTES = 100_000_000  # a zip's directory, a compressed pickle, a header or an index
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_WITHOUT_CHECKSUMS = ("torch-legacy", "safetensors", "paddle", "pickle")
_RESTARTED = "it starts again at byte {:,}, as a download that restarted does"
_SAFETENSORS_TYPES = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint", "C": "complex"}


class _BoundedFile(io.BufferedReader):
    """zipfile reads as much as a damaged directory claims."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > MAX_TABLE_BYTES:
            raise beyond(f"{MAX_TABLE_BYTES:,} bytes for a table")
        return super().read(size)


def open_checkpoint(path: str) -> IO[bytes]:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would block
            raise UsageError(f"{path!r} is no file.")
        return _BoundedFile(io.FileIO(path))
    except OSError as error:
        raise UsageError(f"cannot read {path!r}: {error.strerror}.") from None


class Reading:
    """What was learnt of a file, up to its `damage` if it has any."""

    def __init__(self, path: str, as_shard: bool = False, verifier: Verifier | None = None) -> None:
        self.path, self.format = path, "unknown"
        self.damage: Damaged | None = None
        self.machine = Machine()
        self.dtypes: Counter[str] = Counter()
        self.devices: Counter[str] = Counter()
        self.tensor_bytes = 0
        self.state_dicts: list[contents.StateDict] = []
        self.keys: list[str] = []  # where they stand in JSON, and in no pickle
        self.header: Json = {}
        self.span = (0, 0)  # of the pickle or header that a rewrite replaces
        self.pickle_name = ""
        self.inflated: bytes | None = None
        self.shards = 0
        self.doubled = False  # a second copy follows the one that torch reads
        self._as_shard, self._verifier = as_shard, verifier
        with open_checkpoint(path) as self._file:
            self.size = os.fstat(self._file.fileno()).st_size
            try:
                kind = recognise(self._file.read(HEAD_BYTES), path)
                self._file.seek(0)
                getattr(self, f"_read_{kind}")()
                if verifier and self.format in _WITHOUT_CHECKSUMS:
                    verifier.skip(f"the format {self.format} has no checksums")
            except Damaged as damage:
                self.damage = damage
            except OSError as error:
                raise UsageError(f"cannot read {path!r}: {error.strerror}.") from None

    def _require(self, size: int) -> None:
        if size > self.size:
            raise Damaged("truncated", f"it has {self.size:,} of at least {size:,} bytes")

    def _take_torch(self, root: Any) -> dict[str, contents.Storage]:
        by_key = {storage.key: storage for storage in contents.storages(self.machine)}
        for storage in by_key.values():
            self.devices[storage.tag.value[:40]] += storage.size
        self.devices.update({tag.value[:40]: 0 for tag in contents.moved_tags(self.machine)})
        self.tensor_bytes = sum(self.devices.values())
        self.dtypes.update(contents.torch_dtypes(self.machine))
        self.state_dicts = contents.state_dicts(root)
        return by_key

    def _read_zip(self) -> None:
        self.format = "torch-zip"
        self._refuse_leading_bytes()
        try:
            archive = zipfile.ZipFile(self._file)
        except (*ZIP_ERRORS, OSError):
            raise Damaged("truncated", "its zip directory, which comes last, is missing") from None
        records = {record.filename: record for record in archive.infolist()}
        root = next(iter(records), "").partition("/")[0]
        self.pickle_name = f"{root}/data.pkl"
        if self.pickle_name not in records:
            raise _other_archive(list(records))
        if f"{root}/constants.pkl" in records:
            self.format = "torchscript"

        def load(name: str) -> Any:
            record = records[name]
            start = self._data_start(record.header_offset, record.compress_size, name)
            self.span = start, start + record.compress_size
            self._file.seek(start)
            if record.compress_type == zipfile.ZIP_STORED:
                return self.machine.load(self._file, self.span[1])
            try:
                packed = self._file.read(record.compress_size)
                self.inflated = zlib.decompressobj(-15).decompress(packed, MAX_TABLE_BYTES)
            except zlib.error:
                raise Damaged("damaged", f"its record {name} cannot be decompressed") from None
            if len(self.inflated) == MAX_TABLE_BYTES:
                raise beyond(f"{MAX_TABLE_BYTES:,} bytes for a compressed pickle")
            return self.machine.load(io.BytesIO(self.inflated), len(self.inflated))

        stored = self._take_torch(load(self.pickle_name))
        for key, storage in stored.items():
            record = records.get(f"{root}/data/{key}")
            if not record or record.file_size < storage.size:
                raise Damaged("damaged", f"the data of its storage {key[:40]} is missing or short")
            self._data_start(record.header_offset, record.compress_size, record.filename)
        if self.format == "torchscript":  # a traced or frozen model keeps tensors here too
            known = len(self.machine.calls)
            load(f"{root}/constants.pkl")
            del self.machine.calls[:known]
            self._take_torch(None)
        if self._verifier:
            self._verifier.verify(archive)

    def _refuse_leading_bytes(self) -> None:
        """zipfile allows for bytes before an archive. torch takes its offsets as they stand."""
        directory = find_directory(self._file, self.size)
        if not directory or not directory.archive_start:
            return
        if self._bytes_at(directory.stated, directory.size) != self._bytes_at(
            directory.position, directory.size
        ):
            raise Damaged("restarted", _RESTARTED.format(directory.archive_start))
        self.doubled = True

    def _bytes_at(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def _data_start(self, offset: int, size: int, name: str) -> int:
        self._file.seek(min(max(offset, 0), self.size))
        header = self._file.read(30)
        if len(header) < 30 or not header.startswith(b"PK\x03\x04"):
            raise Damaged("damaged", f"its record {name[:80]} is not where its directory says")
        start: int = offset + 30 + sum(struct.unpack("<26xHH", header))
        self._require(start + size)
        return start

    def _read_pickle(self) -> None:
        def load() -> Any:
            return self.machine.load(self._file, self.size)

        self.format = "pickle"
        try:
            root = load()
        finally:  # joblib writes raw arrays between the opcodes, which then look damaged
            names = [global_name(*found) for found in self.machine.globals]
            if any("joblib.numpy_pickle" in n for n in names) and not any(map(is_dangerous, names)):
                raise unsupported("joblib")
        if distributed.is_metadata(root) and not self._as_shard:
            self._take_distributed(root)
            return
        if root != _LEGACY_MAGIC:
            self._take_numpy(root)
            return
        self.format = "torch-legacy"
        load(), load()  # the format's version, and the writer's system
        start, root = self._file.tell(), load()
        self.span = start, self._file.tell()
        stored = self._take_torch(root)
        keys, at = getattr(load(), "items", []), self._file.tell()
        end = at + sum(8 + storage.size for storage in stored.values())
        self._require(end)
        surplus = self.size - end
        if 0 < surplus < end and self._bytes_at(surplus, 32) == self._bytes_at(0, 32):
            raise Damaged("restarted", _RESTARTED.format(surplus))
        for storage in filter(None, (stored.get(getattr(key, "value", "")) for key in keys)):
            if int.from_bytes(self._bytes_at(at, 8), "little") != storage.elements:
                raise Damaged("damaged", f"its storage at byte {at:,} has the wrong size")
            at += 8 + storage.size

    def _take_distributed(self, root: Node) -> None:
        self.format = "distributed"
        for tensor in distributed.tensors(root).values():
            self.dtypes[tensor.dtype] += 1
            self.tensor_bytes += tensor.size
        shards = distributed.items_by_shard(root)
        self.shards = len(shards)
        _raise_first({name: self._take_distcp(name, items) for name, items in shards.items()})

    def _take_distcp(self, name: str, items: list[distributed.Item]) -> Damaged | None:
        path = os.path.join(os.path.dirname(self.path), name)
        if not os.path.isfile(path):
            return Damaged("missing-shard", "it is missing")
        with open_checkpoint(path) as file:
            size = os.fstat(file.fileno()).st_size
            self.size += size
            try:
                distributed.read_items(file, size, items, self.machine, self._verifier)
            except Damaged as damage:
                return damage
        return None

    def _read_distcp(self) -> None:
        self.format, self.shards = "distributed", 1
        metadata = os.path.join(os.path.dirname(self.path), ".metadata")
        items = None
        if os.path.isfile(metadata):
            with open_checkpoint(metadata) as file, suppress(Damaged):
                root = Machine().load(file, os.fstat(file.fileno()).st_size)
                listed = distributed.items_by_shard(root).get(os.path.basename(self.path), [])
                items = [item._replace(is_tensor=False) for item in listed] or None
                if not listed and not self.size:  # the file of a rank that had nothing to save
                    return
        if not items and not self.size:
            raise Damaged("empty", "it is empty")
        items = items or list(distributed.items_from_the_end(self._file, self.size))
        distributed.read_items(self._file, self.size, items, self.machine, self._verifier)
        self.dtypes.update(contents.torch_dtypes(self.machine))
        self.tensor_bytes = sum(storage.size for storage in contents.storages(self.machine))

    def _take_numpy(self, root: Any) -> None:
        arrays = list(contents.numpy_arrays(self.machine))
        self.state_dicts = contents.state_dicts(root)
        modules = {found.module.partition(".")[0] for found in self.machine.globals}
        plain = modules <= {"numpy", "builtins", "__builtin__", "collections", "_codecs"}
        if isinstance(root, Node) and (root.get(contents.PADDLE_NAMES) or (arrays and plain)):
            self.format = "paddle"
        for dtype, size in arrays:  # NumPy has no bfloat16, so Paddle saves its bits
            self.dtypes["bfloat16" if (self.format, dtype) == ("paddle", "uint16") else dtype] += 1
            self.tensor_bytes += size
        self.dtypes.update("unknown" for _ in contents.nested_torch(self.machine))

    def _json(self, size: int, what: str) -> Json:
        try:
            parsed = json.loads(self._file.read(size))
        except (ValueError, RecursionError):
            raise Damaged("damaged", f"{what} is not valid JSON") from None
        return parsed if isinstance(parsed, dict) else {}

    def _read_safetensors(self) -> None:
        self.format = "safetensors"
        self.span = 0, 8 + int.from_bytes(self._file.read(8), "little")
        self._require(self.span[1])
        self.header = self._json(self.span[1] - 8, "its header")
        self.keys = [key for key in self.header if key != "__metadata__"]
        try:
            for entry in (self.header[key] for key in self.keys):
                stem = entry["dtype"].partition("_")[0].rstrip("0123456789")
                named = _SAFETENSORS_TYPES.get(stem, stem) + entry["dtype"][len(stem) :]
                self.dtypes[named.lower()[:20]] += 1
                self.tensor_bytes = max(
                    self.tensor_bytes, min(int(entry["data_offsets"][1]), 2**62)
                )
        except (TypeError, LookupError, ValueError, AttributeError, OverflowError):
            raise Damaged("damaged", "its header does not describe tensors") from None
        self._require(self.span[1] + self.tensor_bytes)
        if extra := self.size - self.span[1] - self.tensor_bytes:
            raise Damaged("damaged", f"it has {extra:,} bytes that its header does not cover")

    def _read_json(self) -> None:
        placed = self._json(self.size, "it starts like JSON, but").get("weight_map")
        if self._as_shard or not isinstance(placed, dict):
            raise Damaged("web-page", "it is JSON, such as a server's error or a configuration")
        self.format, self.keys = "index", list(placed)
        shards: dict[str, set[str]] = {}
        for key, name in placed.items():
            shards.setdefault(str(name), set()).add(key)
        self.shards = len(shards)
        _raise_first({name: self._take_shard(name, keys) for name, keys in shards.items()})

    def _take_shard(self, name: str, keys: set[str]) -> Damaged | None:
        path = os.path.join(os.path.dirname(self.path), name)
        if not os.path.isfile(path):
            return Damaged("missing-shard", "it is missing")
        shard = Reading(path, as_shard=True, verifier=self._verifier)
        self.size += shard.size
        self.tensor_bytes += shard.tensor_bytes
        self.dtypes.update(shard.dtypes)
        self.devices.update(shard.devices)
        if shard.format != "paddle":
            self.machine.globals.update(shard.machine.globals)
            self.machine.opcodes |= shard.machine.opcodes
        held = {*shard.keys, *(key.value for found in shard.state_dicts for key in found.keys)}
        if not shard.damage and (absent := keys - held):
            return Damaged(
                "missing-shard", f"it lacks {min(absent)[:200]}, which the index expects"
            )
        return shard.damage


def _raise_first(damages: dict[str, Damaged | None]) -> None:
    bad = [(name, damage) for name, damage in damages.items() if damage]
    if bad:
        name, damage = bad[0]
        more = f", and {len(bad) - 1} more shards are bad" if bad[1:] else ""
        raise Damaged(damage.kind, f"shard {name[:200]}: {damage}{more}")


def _other_archive(names: list[str]) -> Exception:
    marks = {
        ".npy": "NumPy",
        ".weights.h5": "Keras",
        "/schema.json": "skops",
        "/extern_modules": "torch.package",
        "/archive_format": "torch.export",
        "/serialized_exported_program.json": "torch.export",
    }
    for ending, kind in marks.items():
        if any(f"/{name}".endswith(ending) for name in names):
            return unsupported(kind)
    return Damaged("archive", f"it is a plain zip archive, of {', '.join(names[:3])[:200]}")
