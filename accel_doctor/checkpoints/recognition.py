"""Tells a checkpoint's format from its first bytes, and names the files that only look like one."""

from __future__ import annotations

import re
from importlib import import_module

from accel_doctor.checkpoints.faults import Damaged
from accel_doctor.engine.model import UsageError

HEAD_BYTES = 1024

_OTHER_FORMATS = {
    rb"GGUF|lmgg|tjgg": "GGUF",
    rb"\x89HDF": "HDF5",
    rb"PAR1": "Parquet",
    rb"\x93NUMPY": "NumPy",
    rb"\x08[\x01-\x14][\x12\x1a\x3a]": "ONNX",
    rb".{4}TFL3": "TensorFlow Lite",
    rb".{257}ustar": "tar, as NeMo and the first releases of torch wrote",
}
_COMPRESSED = {rb"\x1f\x8b": "gzip", rb"BZh\d": "bzip2", rb"\xfd7zXZ": "xz", rb"7z\xbc\xaf": "7z",
               rb"Rar!": "RAR", rb"\x28\xb5\x2f\xfd": "Zstandard"}  # fmt: skip


# These have no mark of their own at their start, so only the name tells them from rubbish.
_BY_NAME = {
    r"\.joblib$": "joblib",
    r"\.msgpack$": "Flax msgpack",
    r"\.(pb|index|data-\d+-of-\d+)$": "TensorFlow",
    r"\.(engine|plan|trt)$": "TensorRT",
    r"\.(pdmodel|pdiparams)$": "Paddle inference",
    r"\.onnx(_data|\.data)?$": "ONNX",
    r"\.(mlmodel|caffemodel|ubj|cbm|mindir|pte)$": "that of another framework",
}


class Unsupported(UsageError):
    """The file may well be whole, but is in a format that is not read."""


def unsupported(kind: str) -> Unsupported:
    return Unsupported(
        f"this file's format is {kind}. Only torch, safetensors and Paddle are read."
    )


def recognise(head: bytes, path: str) -> str:
    """One of distcp, zip, safetensors, pickle and json. Raises for anything else."""
    if path.endswith(".distcp") and head[:2] in (b"", b"PK"):
        return "distcp"
    if head.startswith(b"PK\x03\x04"):
        return "zip"
    if head[4:9] == b"\0\0\0\0{":
        return "safetensors"
    if re.match(rb"\x80[\x02-\x05]|\(dp\d|\}q|L119547037146038801333356L|c[\w.]+\n\w+\n", head):
        return "pickle"
    for pattern, kind in _OTHER_FORMATS.items():
        if re.match(pattern, head, re.S):
            raise unsupported(kind)
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if text.startswith(b"{"):
        return "json"
    if _is_compressed_pickle(head, path):
        raise unsupported("a compressed pickle, as joblib writes")
    damage = _impostor(head, text)
    named = next((kind for ending, kind in _BY_NAME.items() if re.search(ending, path)), None)
    raise unsupported(named) if named and damage.kind == "unknown" else damage


def _is_compressed_pickle(head: bytes, path: str) -> bool:
    """But not a compressed legacy file of torch's, which only has to be unpacked."""
    if re.match(rb"\x78[\x01\x5e\x9c\xda]|\x5d\x00\x00|\x04\x22\x4d\x18|ZF0x", head):
        return True  # zlib, lzma and lz4, in which nobody else wraps a model
    modules = {b"\x1f\x8b": "gzip", b"BZ": "bz2", b"\xfd7": "lzma"}
    try:
        with import_module(modules[head[:2]]).open(path) as file:
            inner = file.read(16)
    except Exception:  # each module has errors of its own, and a Python may lack the module
        return False
    return bool(re.match(rb"\x80[\x02-\x05](?!\x8a\x0al)", inner))


def _impostor(head: bytes, text: bytes) -> Damaged:
    if not head:
        return Damaged("empty", "it is empty")
    if re.match(rb"version https?://(git-lfs|hawser)", text):
        size = re.search(rb"\bsize (\d{1,18})", text)
        of = f" to a file of {int(size[1]):,} bytes" if size else ""
        return Damaged("lfs-pointer", f"it is a Git LFS pointer{of}")
    if re.match(rb"(?i)<(!doctype|!--|html|head|body|meta|script|\?xml|title|div|error)", text):
        return Damaged("web-page", "it is a saved web page (HTML or XML)")
    for pattern, kind in _COMPRESSED.items():
        if re.match(pattern, head):
            return Damaged("archive", f"it is compressed with {kind}")
    if len(head) < 9 or not head.strip(b"\0"):
        return Damaged("truncated", "it has only a few bytes, or starts with nothing but zeros")
    return Damaged("unknown", "it starts like no torch, safetensors or Paddle file")
