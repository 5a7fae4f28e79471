"""The system's CUDA toolkit, which matters only to what is compiled on this machine."""

from __future__ import annotations

import ntpath
import re

from accel_doctor.api import Fix, Outcome, Rule, SetEnv, Verdicts, check
from accel_doctor.facts.host import Host
from accel_doctor.facts.nvidia import Toolkit, Toolkits
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.torch import ExtensionImports, TorchBuild
from accel_doctor.knowledge.versions import show

_ONLY_TO_COMPILE = (
    "You compile no extension. It is info unless --deep sees one fail for this reason."
)
MISSING = Rule(
    "cuda.toolkit-missing",
    "No CUDA compiler is found",
    symptom='"CUDA_HOME environment variable is not set" or "nvcc: not found" while building '
    "an extension.",
    cause="pip's torch brings the CUDA libraries but not the compiler, and runs without it. "
    "DeepSpeed, flash-attn from source and custom operators need nvcc.",
    fix="Install a toolkit of torch's CUDA major, and point CUDA_HOME at its one folder.",
    ignore_when=_ONLY_TO_COMPILE,
    sources="torch/utils/cpp_extension.py.",
    listed_after=("cudnn", "torch"),
)
MISMATCH = Rule(
    "cuda.toolkit-mismatch",
    "nvcc belongs to another CUDA major than torch",
    symptom='"The detected CUDA version mismatches the version that was used to compile PyTorch".',
    cause="torch refuses to build extensions with another major. Running torch is unaffected, and "
    "the version in nvidia-smi is the driver's limit, not a toolkit.",
    fix="Point CUDA_HOME at a toolkit of torch's CUDA major.",
    ignore_when=_ONLY_TO_COMPILE,
    sources="torch/utils/cpp_extension.py.",
    listed_after=("cuda.toolkit-missing", "cudnn", "torch"),
)
_NOT_CUDA = Outcome.not_applicable("CUDA is not in use here")


def _in_use(toolkits: Toolkits) -> Toolkit | None:
    """The one that torch would build with."""
    picked = (
        toolkit
        for toolkit in toolkits.found
        if toolkit.found_through in ("CUDA_HOME", "CUDA_PATH", "PATH")
        or toolkit.root == "/usr/local/cuda"
    )
    return next(picked, None)


def _listing(toolkits: Toolkits) -> list[str]:
    return [
        f"{t.root} ({t.found_through}): "
        + (f"CUDA {show(t.version) or '?'}" if t.has_nvcc else "no bin/nvcc")
        for t in toolkits.found
    ]


def _harm(imports: ExtensionImports | None, pattern: str) -> list[str]:
    errors = imports.errors if imports else {}
    return [
        f"{name}: {error}" for name, error in errors.items() if error and re.search(pattern, error)
    ]


def _fix(torch: TorchBuild, toolkits: Toolkits) -> Fix:
    fitting = [t for t in toolkits.found if t.has_nvcc and t.version[:1] == torch.cuda[:1]]
    if fitting:
        best = max(fitting, key=lambda toolkit: toolkit.version == torch.cuda)
        return Fix(
            f"build with the CUDA {show(best.version)} toolkit that is here",
            [SetEnv("CUDA_HOME", best.root)],
        )
    return Fix(
        f"install the CUDA {show(torch.cuda)} toolkit without its driver, and set CUDA_HOME to "
        "its folder",
        risk="changes-system",
    )


@check(MISSING)
def toolkit_missing(
    torch: TorchBuild, toolkits: Toolkits, imports: ExtensionImports | None, setup: Setup
) -> Verdicts:
    toolkit = _in_use(toolkits)
    if torch.backend != "cuda" or setup.other_vendor:
        yield _NOT_CUDA
    elif toolkit and toolkit.has_nvcc:
        yield Outcome.passed("; ".join(_listing(toolkits)))
    else:
        harm = _harm(imports, r"CUDA_HOME|nvcc")
        state = (
            f"{toolkit.found_through} is {toolkit.root!r}, which has no bin/nvcc."
            if toolkit
            else "No nvcc is set up."
        )
        who = "An installed extension" if harm else "Only compiling extensions"
        yield MISSING.found(
            "error" if harm else "info",
            f"{state} {who} needs it.",
            [*harm, *_listing(toolkits)],
            _fix(torch, toolkits),
        )


@check(MISSING)
def off_the_path(toolkits: Toolkits, host: Host) -> Verdicts:
    """Windows has no loader cache: PATH alone finds nvcc and the toolkit's DLLs."""
    toolkit = _in_use(toolkits)
    if not (host.windows and toolkit):
        yield Outcome.not_applicable("no toolkit is set up on Windows")
    elif toolkit.has_nvcc and not toolkit.on_path:
        folder = ntpath.join(toolkit.root, "bin")
        yield MISSING.info(
            f"{folder} is not on PATH, so nvcc and the toolkit's DLLs are not found. torch runs "
            f"without them.",
            [f"{toolkit.found_through} is {toolkit.root}."],
            Fix("put it on PATH", [SetEnv("PATH", folder, prepend=True)]),
        )


@check(MISMATCH)
def toolkit_mismatch(
    torch: TorchBuild, toolkits: Toolkits, imports: ExtensionImports | None, setup: Setup
) -> Verdicts:
    toolkit = _in_use(toolkits)
    if torch.backend != "cuda" or setup.other_vendor:
        yield _NOT_CUDA
    elif not toolkit or not toolkit.has_nvcc:
        yield Outcome.not_applicable("no nvcc is set up")
    elif not toolkit.version:
        yield Outcome.undetermined(f"the nvcc in {toolkit.root} gave no version")
    elif toolkit.version[:1] != torch.cuda[:1]:
        harm = _harm(imports, r"CUDA version.*(mismatch|does not match)|CUDAMismatch")
        yield MISMATCH.found(
            "error" if harm else "info",
            f"nvcc is CUDA {show(toolkit.version)} and torch is CUDA {show(torch.cuda)}. "
            + (
                "An installed extension refuses that."
                if harm
                else "That matters only for compiling extensions."
            ),
            [*harm, *_listing(toolkits)],
            _fix(torch, toolkits),
        )
