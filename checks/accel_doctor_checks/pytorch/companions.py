"""Packages that are compiled against torch, or that torch is compiled against."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Outcome, Rule, Severity, Verdicts, check, conda_command, install
from accel_doctor.facts.python import Package
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.torch import ExtensionImports, TorchBuild, TorchImport
from accel_doctor.knowledge.packages import EXTENSIONS
from accel_doctor.knowledge.torch_builds import (
    COMPANIONS,
    CONDA_FORGE_PAIRS,
    builds,
    cuda_of_flavour,
)
from accel_doctor.knowledge.versions import parse, show
from accel_doctor_checks.common.nvidia_evidence import lacks_driver
from accel_doctor_checks.common.torch_choice import same_build
from accel_doctor_checks.common.torch_fixes import conda_torch, reinstall_fix
from accel_doctor_checks.common.torch_pins import FIRST_WITH_NUMPY_2, index_arguments, pin

COMPANION_MISMATCH = Rule(
    "torch.companion-mismatch",
    "torchvision or torchaudio was built for another torch",
    symptom='"operator torchvision::nms does not exist", an undefined symbol, or "compiled with '
    'different CUDA versions".',
    cause="Each is compiled against one torch release and one CUDA major. Installing or upgrading "
    "one of the three alone parts them.",
    fix="Install the companion's matching version, from the same index as torch.",
    ignore_when="Nothing that you run imports that package.",
    sources="The companion's own Requires-Dist and version.py.",
    listed_after=("torch.cpu-build", "torch.wrong-vendor", "torch.driver-too-old"),
)
EXTENSION_ABI = Rule(
    "torch.extension-abi",
    "A compiled extension was built for another torch",
    symptom='"undefined symbol: _ZN3c10…" from flash-attn, xformers or the like.',
    cause="torch's C++ interface changes with each release, and the extension was compiled before "
    "torch was last changed. Only --deep imports extensions; otherwise their metadata is read.",
    fix="Install the extension's wheel for this torch, or build it again without pip's cache.",
    ignore_when="Nothing that you run imports that package.",
    listed_after=("torch.wrong-vendor",),
)
NUMPY_ABI = Rule(
    "torch.numpy-abi",
    "torch was compiled for NumPy 1, and NumPy 2 is installed",
    symptom='"A module that was compiled using NumPy 1.x cannot be run", then "Numpy is not '
    'available".',
    cause="torch supports NumPy 2 from 2.3 on, and on Windows from 2.4.1. Older ones import with a "
    "warning, and fail at .numpy() or from_numpy().",
    fix="Install numpy<2, or a newer torch.",
    sources="pytorch/pytorch#131668.",
    explains=("torch.import-failed", "torch.companion-mismatch"),
)
_BINARY_FAULT = (
    r"undefined symbol|operator \S+ does not exist|DLL load failed|cannot open shared object|"
    r"killed by|different CUDA|custom C\+\+ ops|Could not load this library|can't load C\+\+|"
    r"xFormersInvalidLib|partially initialized module 'torchvision'"
)


def _is_binary_fault(error: str) -> bool:
    return bool(re.search(_BINARY_FAULT, error)) and not lacks_driver(error)


def _unmet_requirement(package: Package, torch: TorchBuild) -> str | None:
    """The package's own requirement on torch, if this torch fails it. Flavours are judged apart."""
    for line in package.requires:
        match = re.fullmatch(r"torch\s*\(?([<>=!~][^;)]*)\)?\s*", line)  # none with a marker
        if not match:
            continue
        wanted = re.sub(r"\+[\w.]+|\s", "", match[1])
        if wanted in (f"=={torch.version.partition('+')[0]}", f"=={show(torch.release)}"):
            return None
        from packaging.specifiers import SpecifierSet

        if not SpecifierSet(wanted).contains(show(torch.release), prereleases=True):
            return wanted
    return None


def _unmet_in_conda(package: Package, torch: TorchBuild) -> str | None:
    """conda's lines are like `pytorch >=2.8.0,<2.9.0a0`, `pytorch 2.5.1` and `pytorch * cpu*`."""
    from packaging.specifiers import SpecifierSet

    for line in package.conda_depends:
        wanted = line.split()[1]
        if exact := re.match(r"=*(\d+\.\d+)[\d.*]*$", wanted):
            wanted = f"=={exact[1]}.*"
        is_a_range = re.fullmatch(r"([<>]=?\d[\w.]*,?)+", wanted)
        if (exact or is_a_range) and not SpecifierSet(wanted).contains(show(torch.release)):
            return line
    return None


def _paired_with_another(package: Package, torch: TorchBuild, setup: Setup) -> str | None:
    """For a package that states no version of torch."""
    if package.conda_depends:
        unmet = _unmet_in_conda(package, torch)
        return unmet and f"conda built it for {unmet}."
    paired = {b.version[:2] for b in builds() if b.companions.get(package.name) == package.version}
    listed = any(build.release == torch.version.partition("+")[0] for build in builds())
    allowed = set(paired)
    if package.installer == "conda" or package.name in conda_torch(setup):
        allowed.update(CONDA_FORGE_PAIRS.get((package.name, parse(package.version)[:2]), ()))
    if paired and listed and torch.release[:2] not in allowed and max(paired) < (2, 11):
        return f"It belongs to torch {show(max(paired))}."
    return None


def _mismatch(package: Package, torch: TorchBuild, setup: Setup) -> tuple[Severity, str] | None:
    if wanted := _unmet_requirement(package, torch):
        # Patch releases of one series share their binary interface in practice.
        harmless = wanted.startswith("==") and parse(wanted[2:])[:2] == torch.release[:2]
        if not harmless:
            return "error", f"It requires torch{wanted}."
    states_a_version = any(re.match(r"torch\s*\(?[<>=~]", line) for line in package.requires)
    if not states_a_version and (reason := _paired_with_another(package, torch, setup)):
        return "error", reason
    flavour = package.build_version.partition("+")[2]
    theirs = cuda_of_flavour(flavour)
    if not torch.flavour:  # a ticket need not tell
        return None
    if theirs and not torch.cuda:
        return "error", f"It is a CUDA {show(theirs)} build, and torch is not a CUDA build."
    # torchaudio before 2.11.1 refuses another minor too.
    compared = 2 if package.name == "torchaudio" and parse(package.version) < (2, 11, 1) else 1
    if theirs and theirs[:compared] != torch.cuda[:compared]:
        return "error", f"It was built for CUDA {show(theirs)}, and torch for {show(torch.cuda)}."
    if flavour == "cpu" and torch.backend == "cuda" and package.name == "torchvision":
        return "warning", "It is a CPU build, so operators such as nms fail on GPU tensors."
    return None


@check(COMPANION_MISMATCH, ("run", "triage"))
def companion_mismatch(
    torch: TorchBuild, setup: Setup, imports: ExtensionImports | None
) -> Verdicts:
    if torch.backend == "xmlir" and not imports:
        yield Outcome.undetermined("the vendor pairs its own builds; --deep imports them")
        return
    present = [name for name in COMPANIONS if name in setup.packages.installed]
    if not present:
        yield Outcome.not_applicable("neither torchvision nor torchaudio is installed")
    for name in present:
        package, errors = setup.packages.installed[name], imports.errors if imports else {}
        severity, reason = _mismatch(package, torch, setup) or (None, "")
        error = errors.get(name)
        if error and (severity or _is_binary_fault(error)):
            severity = "error"
        elif error:
            yield Outcome.undetermined(f"{name} does not import, for another reason: {error}")
        elif severity and name in errors:
            severity = "warning"  # it did import
        if severity:
            yield COMPANION_MISMATCH.found(
                severity,
                f"{name} {package.build_version} was not built for torch {torch.version}.",
                [reason, error or ""],
                matching_companion(name, torch, setup),
            )


def matching_companion(name: str, torch: TorchBuild, setup: Setup) -> Fix:
    package = setup.packages.installed.get(name)
    description = f"install the {name} that belongs to this torch"
    if name in conda_torch(setup) and (program := conda_command(setup)):
        channel = ["--channel", package.conda_channel] if package and package.conda_channel else []
        command = [program, "install", "--yes", "--prefix", setup.interpreter.prefix, *channel]
        step = [*command, name, f"pytorch=={show(torch.release)}"]
        return Fix(description, [step], "changes-packages")
    if conda_torch(setup) or torch.backend == "xmlir":
        return reinstall_fix(setup)
    if re.search(r"[a-z]", torch.version.partition("+")[0]):
        return Fix(
            f"install {name} from where you got this pre-release torch", risk="changes-packages"
        )
    build, index = same_build(setup), index_arguments(setup, torch.flavour)
    version = build.companions.get(name) if build else None
    if not version and package and package.requires and not _unmet_requirement(package, torch):
        version = package.version.partition("+")[0]  # only its flavour is wrong
    if version:
        steps = install(setup, pin(setup, name, version, torch.flavour), *index, reinstall=True)
    else:
        steps = install(setup, "--upgrade", name, f"torch=={show(torch.release)}", *index)
    return Fix(description, steps, "changes-packages")


@check(EXTENSION_ABI, ("run", "triage"))
def extension_abi(torch: TorchBuild, setup: Setup, imports: ExtensionImports | None) -> Verdicts:
    present = [name for name in EXTENSIONS if name in setup.interpreter.modules]
    if not present:
        yield Outcome.not_applicable("no known compiled extension is installed")
    for name in present:
        package = setup.packages.installed.get(name)
        made_for = _made_for_another_series(package, torch) if package else None
        error = imports.errors.get(name) if imports else None
        fix = rebuild(name, setup)
        if error and _is_binary_fault(error):
            yield EXTENSION_ABI.error(
                f"{name} does not load with torch {torch.version}.", [error, made_for or ""], fix
            )
        elif error:
            yield Outcome.undetermined(f"{name} does not import, for another reason: {error}")
        elif imports:
            yield Outcome.passed("they import")
        elif made_for:
            summary = (
                f"{name} was not built for torch {torch.version}; --deep tells whether it loads."
            )
            yield EXTENSION_ABI.warning(summary, [made_for], fix)
        else:
            yield Outcome.undetermined(f"only --deep imports {name}")


def _made_for_another_series(package: Package, torch: TorchBuild) -> str | None:
    tag = re.search(r"\+.*?(?:torch|pt)(\d)\.?(\d+)", package.version)
    pin = _unmet_requirement(package, torch) or ""
    series = (
        (int(tag[1]), int(tag[2])) if tag else parse(pin[2:])[:2] if pin.startswith("==") else ()
    )
    if series and series != torch.release[:2]:
        return f"{package.name} {package.version} is for torch {show(series)}."
    return None


def rebuild(name: str, setup: Setup) -> Fix:
    torch, distribution = setup.torch, name.replace("_", "-")
    if name == "xformers" and torch:
        steps = install(
            setup,
            "--upgrade",
            name,
            f"torch=={show(torch.release)}",
            *index_arguments(setup, torch.flavour),
        )
        return Fix("install the xformers that belongs to this torch", steps, "changes-packages")
    if name in ("apex", "detectron2", "pytorch3d", "transformer_engine", "vllm", "torchtext"):
        # These do not come back from a plain install by name.
        return Fix(
            f"install {distribution} again for this torch, as its own guide says",
            risk="changes-packages",
        )
    steps = install(setup, "--no-cache-dir", "--no-build-isolation", distribution, reinstall=True)
    return Fix(f"build {distribution} again for this torch", steps, "changes-packages")


@check(NUMPY_ABI, ("run", "triage"))
def numpy_abi(torch: TorchBuild, setup: Setup, imported: TorchImport | None) -> Verdicts:
    numpy = setup.packages.installed.get("numpy")
    if not numpy:
        yield Outcome.not_applicable("NumPy is not installed")
        return
    first_fit = (2, 4, 1) if setup.host.windows else FIRST_WITH_NUMPY_2
    said = f"{imported.output}\n{imported.error or ''}" if imported else ""
    complaint = re.search(
        r".*(?:_ARRAY_API not found|compiled using NumPy 1\.x|compiled against A[PB]I version).*",
        said,
    )
    too_new = parse(numpy.version) >= (2,)
    if complaint or (too_new and torch.release < first_fit):
        wanted = ["numpy<2"] if too_new else ["--upgrade", "numpy<2"]
        yield NUMPY_ABI.error(
            f"torch {torch.version} cannot exchange arrays with NumPy {numpy.version}.",
            [
                complaint.group().strip()[:300]
                if complaint
                else f"torch supports NumPy 2 from {show(first_fit)} on."
            ],
            Fix("install the last NumPy 1", install(setup, *wanted), "changes-packages"),
        )
    elif imported and imported.numpy_error:
        yield Outcome.undetermined(f"torch could not make an array: {imported.numpy_error}")
