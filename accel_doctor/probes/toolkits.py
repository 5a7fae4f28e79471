"""Every CUDA toolkit that a build could pick up."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from accel_doctor.api import Context, Json, probe
from accel_doctor.facts.python import Interpreter
from accel_doctor.probes.files import names_in, read_text

_NVCC = "nvcc.exe" if os.name == "nt" else "nvcc"


@probe("toolkits", patience="import")
def toolkits(context: Context, interpreter: Interpreter | None) -> Json:
    found: dict[str, Json] = {}
    candidates = list(_candidates(context, interpreter))
    on_path = {os.path.realpath(root) for root, through in candidates if through == "PATH"}
    for root, through in candidates:
        real, nvcc = os.path.realpath(root), os.path.join(root, "bin", _NVCC)
        has_nvcc = os.path.isfile(nvcc)
        if real in found or not (has_nvcc or through in ("CUDA_HOME", "CUDA_PATH")):
            continue
        found[real] = {"root": root, "through": through, "has_nvcc": has_nvcc}
        found[real]["on_path"] = real in on_path
        # Builds use the first nvcc, so that one is run. The others are judged by their headers.
        first = sum(toolkit["has_nvcc"] for toolkit in found.values()) == 1
        version = None if has_nvcc and first else _version_in_header(root)
        if has_nvcc and not version:
            version = re.search(r"release [\d.]+", context.run_tool([nvcc, "--version"])["output"])
        found[real]["version"] = version.group() if version else None
    return {"found": list(found.values())}


def _candidates(context: Context, interpreter: Interpreter | None) -> Iterator[tuple[str, str]]:
    for variable in "CUDA_HOME", "CUDA_PATH":
        if root := context.target.env.get(variable):
            yield root, variable
    for folder in context.target.env.get("PATH", "").split(os.pathsep):
        if os.path.isabs(folder) and os.path.basename(os.path.normpath(folder)).lower() == "bin":
            yield os.path.dirname(os.path.normpath(folder)), "PATH"
    programs = context.target.env.get("PROGRAMFILES")
    parents = (
        [rf"{programs}\NVIDIA GPU Computing Toolkit\CUDA"] if programs else ["/usr/local", "/opt"]
    )
    for parent in parents:
        for name in names_in(parent):
            if programs or name.startswith("cuda"):
                yield os.path.join(parent, name), "system"
    if interpreter:
        yield interpreter.prefix, "conda"
        for wheels in (f"{entry}/nvidia" for entry in interpreter.path):
            for name in names_in(wheels):
                yield f"{wheels}/{name}", "pip"


def _version_in_header(root: str) -> re.Match[str] | None:
    return re.search(r"CUDA_VERSION \d+", read_text(f"{root}/include/cuda.h"))
