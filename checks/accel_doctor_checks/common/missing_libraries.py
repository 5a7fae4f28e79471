"""Findings and fixes for a CUDA or cuDNN library that is absent."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, install, sign
from accel_doctor.facts.host import Host
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.torch import TorchBuild, TorchImport, TorchLibraries
from accel_doctor.knowledge.requirements import parse_requirements, pinned_version
from accel_doctor_checks.common.device_fixes import RUN_THERE
from accel_doctor_checks.common.loader_messages import NOT_FOUND
from accel_doctor_checks.common.torch_fixes import reinstall_fix

_NOT_FOUND = r"(lib(?:cu|nv|nccl)\w*\.so)(\.\d+)?\S* (?:cannot open shared|not found in the system)"
_WHEEL_OF = {
    "cudart": "cuda-runtime",
    "cublaslt": "cublas",
    "nvshmem_host": "nvshmem",
    "nvtoolsext": "nvtx",
}
GAVE_UP = sign("Cannot dlopen some GPU libraries", "Skipping registering GPU devices")
LIBRARY = (
    r"\b(?:lib(?:cu(?!da\.|rl|ps|rs)|nv(?!idia|infer)|nccl|npp)\w*\.so[.\d]*|zlibwapi\.dll|"
    r"(?:cu|nvrtc|nvJit)[\w-]*64_[\d_]+\.dll|cudnn\w*\.dll)"
)


def absent_for_torch(libraries: TorchLibraries, imported: TorchImport | None) -> list[str]:
    if imported and imported.error is None:  # only what cuDNN opens later can still be absent
        return [name for name in libraries.missing if name not in libraries.needed]
    named = re.findall(_NOT_FOUND, (imported.error or "") if imported else "")
    in_error = ["".join(parts) for parts in named if not re.match(r"libcuda\.|libnvidia", parts[0])]
    # After one failure torch may name the first library on its own list, not the absent one.
    return list(libraries.missing) or list(dict.fromkeys(in_error))[-1:]


def report_absent(
    rule: Rule, names: list[str], imported: TorchImport | None, setup: Setup
) -> Verdicts:
    if names:
        yield rule.error(
            f"torch needs {', '.join(names[:4])}{' and more' * (len(names) > 4)}, which cannot be "
            "found.",
            [
                (imported.error if imported else "")
                or "It is not in torch's folders, nor on the loader path."
            ],
            *wheel_fixes(names, setup),
        )


def nothing_absent(
    torch: TorchBuild | None, libraries: TorchLibraries, imported: TorchImport | None
) -> Outcome:
    if torch and torch.backend != "cuda":
        return Outcome.not_applicable("this torch is not a CUDA build")
    if libraries.needed or (imported and imported.error is None):
        return Outcome.passed("")
    return Outcome.undetermined("torch's libraries could not be read")


def wheel_fixes(names: Sequence[str], setup: Setup) -> Iterator[Fix]:
    pins = list(dict.fromkeys(_wheel_pin(name, setup) for name in names))
    if all(pins):
        # A bundle has no files of its own, and installs those of its wheels that are absent.
        bundles = [str(pin) for pin in pins if "[" in str(pin)]
        wheels = [str(pin) for pin in pins if pin not in bundles]
        steps = install(setup, *wheels, reinstall=True) if wheels else []
        steps += install(setup, *bundles) if bundles else []
        yield Fix(
            f"reinstall the wheel{'s' * (len(pins) > 1)} that torch asks for",
            steps,
            "changes-packages",
        )
    else:
        yield reinstall_fix(setup)


def _wheel_pin(library: str, setup: Setup) -> str | None:
    """The requirement, among torch's own, that supplies this library."""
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
    return None


def absent_in_a_log(ticket: Ticket) -> dict[str, str]:
    """Library -> the line that misses it. Where a line names two, the last is the absent one."""
    found: dict[str, str] = {}
    for quote in ticket.quotes(NOT_FOUND):
        names = re.findall(LIBRARY, quote.partition("LD_LIBRARY_PATH")[0])
        if "Error: libcuda.so:" in quote:  # cuDNN asks for the unversioned name, which WSL hides
            names.append("libcuda.so")
        if names and not re.search(r"undefined symbol|libcuda\.so\.1", quote):
            found.setdefault(names[-1].rstrip("."), quote)
    return found


def report_from_a_log(
    rule: Rule, absent: dict[str, str], ticket: Ticket, failure: Failure, host: Host
) -> Verdicts:
    if not absent:
        return
    path = "PATH" if host.windows else "LD_LIBRARY_PATH"
    finding = rule.reported(
        f"{', '.join(list(absent)[:4])} cannot be found.",
        list(absent.values())[:4],
        Fix(
            f"install the {'cuDNN' if rule.id == 'cudnn.missing' else 'CUDA'} release in "
            "that name, or "
            f"put its folder on {path}",
            risk="changes-packages",
        ),
        Fix("or reinstall the package that asks for it, as a build for the CUDA that you have"),
        RUN_THERE,
    )
    # TensorFlow and torchvision try their libraries on every import, and carry on without.
    tried = r"dlerror|dso_loader|Failed to load image Python extension"
    if not all(re.search(tried, quote) for quote in absent.values()):
        yield finding
    elif (
        not failure.device_works and (ticket.shows(GAVE_UP) or failure.no_device or len(absent) > 1)
    ) or (not failure.device_works and not ticket.line_with("Ignore above cudart")):
        yield from failure.as_side_note(finding)
