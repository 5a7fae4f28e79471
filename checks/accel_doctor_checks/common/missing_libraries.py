"""Findings and fixes for a CUDA or cuDNN library that torch needs and cannot find."""

from __future__ import annotations

import re
from collections.abc import Sequence

from accel_doctor.api import Finding, Fix, Outcome, Rule, install
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.torch import TorchBuild, TorchImport, TorchLibraries
from accel_doctor.knowledge.requirements import parse_requirements, pinned_version
from accel_doctor_checks.common.torch_fixes import reinstall_fix

_ABSENT_LIBRARY = (
    r"(lib(?:cu|nv|nccl)\w*\.so)(\.\d+)?\S* (?:cannot open shared|not found in the system)"
)
_WHEEL_OF = {
    "cudart": "cuda-runtime",
    "cublaslt": "cublas",
    "nvshmem_host": "nvshmem",
    "nvtoolsext": "nvtx",
}


def absent_for_torch(libraries: TorchLibraries, imported: TorchImport | None) -> list[str]:
    if imported and imported.error is None:  # only what cuDNN opens later can still be absent
        return [name for name in libraries.missing if name not in libraries.needed]
    named = re.findall(_ABSENT_LIBRARY, (imported.error or "") if imported else "")
    in_error = ["".join(parts) for parts in named if not re.match(r"libcuda\.|libnvidia", parts[0])]
    # After one failure torch may name the first library on its own list, not the absent one.
    return list(libraries.missing) or list(dict.fromkeys(in_error))[-1:]


def report_absent(
    rule: Rule, names: list[str], imported: TorchImport | None, setup: Setup
) -> Finding:
    listed = ", ".join(names[:4])
    if len(names) > 4:
        listed += " and more"
    error = imported.error if imported else None
    return rule.error(
        f"torch needs {listed}, which cannot be found.",
        [error or "It is not in torch's folders, nor on the loader path."],
        wheel_fix(names, setup),
    )


def nothing_absent(
    torch: TorchBuild | None, libraries: TorchLibraries, imported: TorchImport | None
) -> Outcome:
    if torch and torch.backend != "cuda":
        return Outcome.not_applicable("this torch is not a CUDA build")
    if libraries.needed or (imported and imported.error is None):
        return Outcome.passed("")
    return Outcome.undetermined("torch's libraries could not be read")


def wheel_fix(names: Sequence[str], setup: Setup) -> Fix:
    pins = list(dict.fromkeys(_wheel_pin(name, setup) for name in names))
    if not all(pins):
        return reinstall_fix(setup)
    # A bundle has no files of its own, and installs those of its wheels that are absent.
    bundles = [pin for pin in pins if pin.startswith("cuda-toolkit[")]
    wheels = [pin for pin in pins if pin not in bundles]
    steps = install(setup, *wheels, reinstall=True) if wheels else []
    if bundles:
        steps += install(setup, *bundles)
    what = "wheels" if len(pins) > 1 else "wheel"
    return Fix(f"reinstall the {what} that torch asks for", steps, "changes-packages")


def _wheel_pin(library: str, setup: Setup) -> str:
    """The requirement, among torch's own, that supplies this library. Empty when none does."""
    stem = library[3:].partition(".")[0].lower()
    stem = "cudnn" if stem.startswith("cudnn") else stem
    wheel = _WHEEL_OF.get(stem, stem)
    extra = "cublas" if stem == "cublaslt" else stem
    torch = setup.packages.installed.get("torch")
    # The markers do not matter: that torch needs the library here shows that they hold.
    for requirement in parse_requirements(torch.requires if torch else ()):
        if not (version := pinned_version(requirement)):
            continue
        if re.fullmatch(rf"nvidia-(cuda-)?{wheel}(-cu\d+)?", requirement.name):
            return f"{requirement.name}=={version}"
        if requirement.name == "cuda-toolkit" and extra in requirement.extras:
            major = version.partition(".")[0]
            for package in setup.packages.installed.values():
                if re.fullmatch(rf"nvidia-(cuda-)?{wheel}(-cu{major})?", package.name):
                    return f"{package.name}=={package.version}"
            return f"cuda-toolkit[{extra}]=={version}"
    return ""
