"""What torch's safe loader accepts, and which globals are dangerous. As of 2026-12-25.

Source: `torch/_weights_only_unpickler.py` of torch 2.13, against which a test compares this.
"""

from __future__ import annotations

import os
import re

SAFE_OPCODES = frozenset(b"c\x81Rbaesu(t\x85\x86\x87N\x88\x89)]}\x8fJKMGXUQhjqr\x8a\x80.")
# Read in `torch/serialization.py` of 2.15.0 and 2.16.0.
FIRST_TO_REFUSE_LEGACY = (2, 16)

# The least that a process needs on a GPU before its first tensor. It is usually 300 to 600 MiB;
# unverified.
CUDA_CONTEXT_MIB = 200
_SAFE = (
    r"_codecs\.encode|builtins\.(bytearray|complex|set)|collections\.(Counter|OrderedDict)"
    r"|torch(\.cuda)?(\.sparse)?\.[A-Z]\w*(Storage|Tensor)|torch\.(Size|Tensor|device)"
    r"|torch\.(b?float|q?u?int|complex|bcomplex|bits)\d\w*|torch\.(bool|per_\w+)"
    r"|torch\._tensor\._rebuild_from_type_v2|torch\.nn\.parameter\.Parameter"
    r"|torch\._utils\._rebuild_(device_tensor_from_(cpu_tensor|numpy)|meta_tensor_no_storage"
    r"|nested_tensor|parameter(_with_state)?|qtensor|sparse_tensor|tensor(_v[23])?|"
    r"wrapper_subclass)"
    r"|torch\.serialization\._get_layout|torch\.storage\.(Typed|Untyped)Storage"
)
# They start programs, run code, or reach files and the network. No list of them is complete.
_DANGEROUS = (
    r"(os|posix|nt|sys|subprocess|commands|popen2|pty|shutil|socket|_socket|ssl|runpy|importlib|imp"
    r"|ctypes|_ctypes|webbrowser|urllib\d?|http|httplib|requests|aiohttp|ftplib|smtplib|asyncio"
    r"|_?pickle|cPickle|marshal|code|codeop|pdb|bdb|timeit|c?[Pp]rofile|trace|pydoc|pip|venv"
    r"|ensurepip|zipimport|tempfile|winreg|_winapi|_posixsubprocess|signal|_?thread(ing)?)\..*"
    r"|builtins\.(eval|exec|execfile|compile|open|file|__import__|apply|breakpoint|input|globals)"
    r"|_?io\.(open|FileIO)|pkgutil\.resolve_name|types\.(CodeType|FunctionType)"
    r"|_?operator\.(methodcaller|attrgetter)|torch\.(hub\..*|load|serialization\.load)"
    r"|numpy\.testing\..*|pathlib\.(?!_local\.\w+$)\w+(\.\w+)+"
    r"|.*\.(__globals__|__builtins__|system|popen|Popen)\b.*"
)


def global_name(module: str, name: str) -> str:
    """Protocol 2 uses Python 2's names."""
    module = {"__builtin__": "builtins", "copy_reg": "copyreg"}.get(module, module)
    old = {"long": "int", "unicode": "str", "xrange": "range"} if module == "builtins" else {}
    return f"{module}.{old.get(name, name)}"


def is_safe(name: str) -> bool:
    return bool(re.fullmatch(_SAFE, name))


def is_dangerous(name: str) -> bool:
    return bool(re.fullmatch(_DANGEROUS, name, re.S))


def rewrite_code(form: str, source: str, target: str) -> list[str]:
    """What does the job of `--write` for a format that it cannot rewrite."""
    if form == "torchscript":
        return ["import torch", f"torch.jit.load({source!r}, map_location='cpu').save({target!r})"]
    strip = "{re.sub(r'^(module\\.|_orig_mod\\.)+', '', k): v for k, v in state.items()}"
    if form == "paddle":
        return [
            "import re, paddle",
            f"state = paddle.load({source!r})",
            f"paddle.save({strip}, {target!r})",
        ]
    if form == "distributed":
        return [
            "from torch.distributed.checkpoint.format_utils import dcp_to_torch_save",
            f"dcp_to_torch_save({os.path.dirname(source) or '.'!r}, {target!r})",
        ]
    if form == "index":
        return [
            "import json, pathlib, re, torch, safetensors.torch",
            f"index, state = pathlib.Path({source!r}), {{}}",
            "for name in set(json.loads(index.read_text())['weight_map'].values()):",
            "    load = safetensors.torch.load_file if name.endswith('.safetensors') else "
            "torch.load",
            "    state.update(load(str(index.parent / name), 'cpu'))",
            f"torch.save({strip}, {target!r})",
        ]
    return [
        "import pickle, torch  # only if you trust the file, on a machine with its devices",
        f"torch.save(pickle.load(open({source!r}, 'rb')), {target!r})",
    ]
