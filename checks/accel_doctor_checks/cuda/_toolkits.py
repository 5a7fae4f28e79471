"""Which CUDA toolkit is in use, and how to get another."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Outcome, SetEnv
from accel_doctor.facts.nvidia import Toolkit, Toolkits
from accel_doctor.facts.torch import ExtensionImports, TorchBuild
from accel_doctor.knowledge import versions
from accel_doctor.knowledge.versions import show

ONLY_TO_COMPILE = (
    "You compile no extension. It is info unless --deep sees one fail for this reason."
)
NOT_CUDA = Outcome.not_applicable("CUDA is not in use here")


def in_use(toolkits: Toolkits) -> Toolkit | None:
    """The one that torch would build with."""
    picked = (
        toolkit
        for toolkit in toolkits.found
        if toolkit.found_through in ("CUDA_HOME", "CUDA_PATH", "PATH")
        or toolkit.root == "/usr/local/cuda"
    )
    return next(picked, None)


def listing(toolkits: Toolkits) -> list[str]:
    return [
        f"{t.root} ({t.found_through}): "
        + (f"CUDA {show(t.version) or '?'}" if t.has_nvcc else "no bin/nvcc")
        for t in toolkits.found
    ]


def who_is_harmed(imports: ExtensionImports | None, pattern: str) -> list[str]:
    errors = imports.errors if imports else {}
    return [
        f"{name}: {error}" for name, error in errors.items() if error and re.search(pattern, error)
    ]


def toolkit_fix(torch: TorchBuild, toolkits: Toolkits) -> Fix:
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


def install_toolkit(release: versions.Version, or_newer: str = "") -> Fix:
    which = (
        f"the CUDA {versions.show(release)} toolkit{or_newer}"
        if release
        else "a toolkit of torch's CUDA version"
    )
    return Fix(
        f"install {which} without its driver, and set CUDA_HOME to its folder",
        risk="changes-system",
    )
