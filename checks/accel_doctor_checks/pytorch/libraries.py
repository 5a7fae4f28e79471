"""The CUDA and cuDNN libraries that torch loads: missing, replaced, or of the wrong version."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence

from accel_doctor.api import Fix, Outcome, Rule, SetEnv, Verdicts, check, install
from accel_doctor.facts.host import Environment
from accel_doctor.facts.nvidia import DriverOffers
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.torch import (
    CleanImport,
    Cudnn,
    ForeignLibrary,
    TorchBuild,
    TorchImport,
    TorchLibraries,
)
from accel_doctor.knowledge import cuda
from accel_doctor.knowledge.versions import show
from accel_doctor_checks.loader_fixes import folder_of, without
from accel_doctor_checks.pytorch.installer import reinstall_fix

_SYMPTOMS = ("torch.import-failed", "torch.smoke-failed")
SHADOWED = Rule(
    "cuda.library-shadowed",
    "A foreign library loads in place of torch's own",
    symptom='"undefined symbol" on import, or "cuDNN version incompatibility" at the first '
    "convolution.",
    cause="LD_LIBRARY_PATH or LD_PRELOAD offers another version of a library that torch brought. "
    "It is raised only for a file that was seen to load, or whose removal cured the import.",
    fix="Take that folder off the variable. pip's torch needs none of the system's CUDA libraries.",
    ignore_when="It is info, and you replaced the library on purpose, as with a cluster's NCCL.",
    sources="/proc/self/maps of a process that imported torch.",
    explains=(*_SYMPTOMS, "cudnn.version-mismatch", "cuda.library-missing", "cudnn.missing"),
)
LIBRARY_MISSING = Rule(
    "cuda.library-missing",
    "A CUDA library that a framework needs is not installed",
    symptom='"libcublas.so.12: cannot open shared object file", or the like.',
    cause="One of the nvidia-* wheels was removed or skipped (--no-deps, a lock file from another "
    "system), or lost its files when its twin for another CUDA major was uninstalled.",
    fix="Reinstall that wheel: torch needs no system toolkit. For a framework that does, put the "
    "toolkit's libraries on the loader path, which on Windows is PATH.",
    sources="The NEEDED entries of torch's own libraries.",
    explains=_SYMPTOMS,
)
CUDNN_MISSING = Rule(
    "cudnn.missing",
    "cuDNN, or a part of it, is not installed",
    symptom='"libcudnn.so.9: cannot open shared object file", or "Unable to load any of '
    '{libcudnn_…}".',
    cause="The cuDNN wheel is absent or incomplete. nvidia-cudnn-cu12 and -cu13 own the same "
    "files, so removing one breaks the other. On Windows, only some of its DLLs were copied.",
    fix="Reinstall the cuDNN wheel that the framework asks for, or copy all of its files.",
    sources="The NEEDED entries of torch's own libraries, and the wheel's RECORD.",
    explains=_SYMPTOMS,
)
CUDNN_MISMATCH = Rule(
    "cudnn.version-mismatch",
    "The cuDNN that loads does not fit the framework or the GPU",
    symptom='"cuDNN version incompatibility" at the first convolution or RNN, not at import.',
    cause="A framework needs the cuDNN major that it was compiled with, and a minor that is not "
    "older. "
    "Another package downgraded the wheel, or a foreign copy loads first. From 9.11 on, cuDNN also "
    "refuses GPUs below capability 7.5.",
    fix="Take the foreign copy off the loader path, or reinstall the wheel that torch asks for.",
    ignore_when="You set PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK=1 and accept the risk.",
    sources="torch/backends/cudnn/__init__.py.",
    explains=("torch.smoke-failed",),
)
_NOT_FOUND = r"(lib(?:cu|nv|nccl)\w*\.so)(\.\d+)?\S* (?:cannot open shared|not found in the system)"
_WHEEL_OF = {
    "cudart": "cuda-runtime",
    "cublaslt": "cublas",
    "nvshmem_host": "nvshmem",
    "nvtoolsext": "nvtx",
}


@check(SHADOWED)
def shadowed(
    libraries: TorchLibraries,
    environment: Environment,
    offers: DriverOffers,
    imported: TorchImport | None,
    clean: CleanImport | None,
    cudnn: Cudnn | None,
) -> Verdicts:
    rivals = [library for library in libraries.foreign if library.own_copy]
    if clean and clean.imports and imported:
        culprits, harm = clean.suspects, "and breaks `import torch`"
        proof = [imported.error or "", "torch imports once that is out of the way."]
    elif cudnn and cudnn.foreign and not cuda.cudnn_fits(cudnn.compiled, cudnn.runtime):
        culprits, harm = cudnn.foreign, f"and makes cuDNN {show(cudnn.runtime)}"
        proof = [f"torch was compiled with cuDNN {show(cudnn.compiled)}, and refuses this one."]
    elif rivals and (not imported or imported.error):
        yield Outcome.undetermined(f"only a working import shows whether {rivals[0].path} loads")
        return
    else:
        loaded = [lib.path for lib in rivals if imported and lib.real_path in imported.libraries]
        if loaded:
            yield SHADOWED.info(
                f"{loaded[0]} loads in place of torch's own copy; no harm was seen.", loaded
            )
        return
    first = culprits[0]
    yield SHADOWED.found(
        "warning" if not (imported and imported.error) and _check_skipped(environment) else "error",
        f"{first.path} loads through {first.variable} in place of torch's own, {harm}.",
        [*proof, f"torch's own is {first.own_copy}." if first.own_copy else ""],
        _unshadow(culprits, libraries, environment, offers),
    )


def _check_skipped(environment: Environment) -> bool:
    return environment.get("PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK") == "1"


def _unshadow(
    culprits: Sequence[ForeignLibrary],
    libraries: TorchLibraries,
    environment: Environment,
    offers: DriverOffers,
) -> Fix:
    # A later folder that offers the same file would only take the first one's place.
    names = {posixpath.basename(library.path) for library in culprits}
    culprits = [lib for lib in libraries.foreign if posixpath.basename(lib.path) in names]
    entries = list(dict.fromkeys(library.entry for library in culprits))
    if set(entries) & set(offers.entry_of.values()):  # the driver is found through it too
        own = dict.fromkeys(folder_of(library.own_copy) for library in culprits if library.own_copy)
        value = ":".join([*own, *environment.entries("LD_LIBRARY_PATH")])
        return Fix("put torch's own libraries first", [SetEnv("LD_LIBRARY_PATH", value)])
    variables = list(dict.fromkeys(library.variable for library in culprits))
    return Fix(
        f"take {', '.join(entries)} off {' and '.join(variables)}, here and where it is set",
        [without(environment, variable, entries) for variable in variables],
    )


def _absent(libraries: TorchLibraries, imported: TorchImport | None) -> list[str]:
    if imported and imported.error is None:  # only what cuDNN opens later can still be absent
        return [name for name in libraries.missing if name not in libraries.needed]
    named = re.findall(_NOT_FOUND, (imported.error or "") if imported else "")
    in_error = ["".join(parts) for parts in named if not re.match(r"libcuda\.|libnvidia", parts[0])]
    # After one failure torch may name the first library on its own list, not the absent one.
    return list(libraries.missing) or list(dict.fromkeys(in_error))[-1:]


def _report_absent(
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
            *_wheel_fixes(names, setup),
        )


@check(LIBRARY_MISSING)
def library_missing(
    libraries: TorchLibraries, imported: TorchImport | None, setup: Setup
) -> Verdicts:
    absent = _absent(libraries, imported)
    # When more than cuDNN is gone, this one finding and its fix cover all of it.
    if any("cudnn" not in name for name in absent):
        yield from _report_absent(LIBRARY_MISSING, absent, imported, setup)
    elif not absent:
        yield _nothing_absent(setup.torch, libraries, imported)


@check(CUDNN_MISSING)
def cudnn_missing(
    libraries: TorchLibraries, imported: TorchImport | None, setup: Setup
) -> Verdicts:
    absent = _absent(libraries, imported)
    yield from _report_absent(
        CUDNN_MISSING, [name for name in absent if "cudnn" in name], imported, setup
    )
    if not absent:
        yield _nothing_absent(setup.torch, libraries, imported)


def _nothing_absent(
    torch: TorchBuild | None, libraries: TorchLibraries, imported: TorchImport | None
) -> Outcome:
    if torch and torch.backend != "cuda":
        return Outcome.not_applicable("this torch is not a CUDA build")
    if libraries.needed or (imported and imported.error is None):
        return Outcome.passed("")
    return Outcome.undetermined("torch's libraries could not be read")


def _wheel_fixes(names: Sequence[str], setup: Setup) -> Iterator[Fix]:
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
    torch = setup.packages.installed.get("torch")
    for line in torch.requires if torch else ():
        pin = re.sub(r"[ ()]", "", line.partition(";")[0])
        if re.match(rf"nvidia-(cuda-)?{wheel}(-cu\d+)?==", pin):
            return pin
        bundle = re.fullmatch(r"cuda-toolkit\[(.*)\](==.*)", pin)
        if (
            bundle
            and (extra := stem.removesuffix("lt")) in bundle[1].split(",")
            and stem != "cusparselt"
        ):
            major = bundle[2][2:].partition(".")[0]
            for package in setup.packages.installed.values():
                if re.fullmatch(rf"nvidia-(cuda-)?{wheel}(-cu{major})?", package.name):
                    return f"{package.name}=={package.version}"
            return f"cuda-toolkit[{extra}]{bundle[2]}"
    return None


@check(CUDNN_MISMATCH)
def cudnn_mismatch(
    cudnn: Cudnn, libraries: TorchLibraries, setup: Setup, offers: DriverOffers
) -> Verdicts:
    torch, runtime = setup.torch, show(cudnn.runtime)
    too_old = [
        gpu
        for gpu in (setup.platform.gpus if setup.platform and cudnn.runtime >= (9, 11) else ())
        # A GPU that torch has no kernels for has a finding of its own.
        if torch and () < gpu.capability < (7, 5) and cuda.code_for(gpu.capability, torch.archs)
    ]
    if not cuda.cudnn_fits(cudnn.compiled, cudnn.runtime):
        summary = (
            f"torch was compiled with cuDNN {show(cudnn.compiled)}, but cuDNN {runtime} loads."
        )
    elif too_old:
        summary = f"cuDNN {runtime} no longer supports {too_old[0].label}."
    else:
        yield Outcome.passed(f"cuDNN {runtime}, compiled with {show(cudnn.compiled)}")
        return
    fixes = list(_wheel_fixes(["libcudnn.so"], setup))
    if cudnn.foreign:
        fixes = [_unshadow(cudnn.foreign, libraries, setup.environment, offers)]
    yield CUDNN_MISMATCH.found(
        "warning" if _check_skipped(setup.environment) else "error",
        summary,
        [f"{library.path} is loaded." for library in cudnn.foreign]
        or [f"The installed cuDNN is {runtime}."],
        *fixes,
    )
