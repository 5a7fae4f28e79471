"""cuda.library-shadowed: a foreign library loads in place of torch's own."""

from __future__ import annotations

import posixpath
import re

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, pattern, sign, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import DriverOffers
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.torch import CleanImport, Cudnn, TorchImport, TorchLibraries
from accel_doctor.knowledge import cuda
from accel_doctor.knowledge.versions import show
from accel_doctor_checks.common.loader_messages import CUDA_LIBRARY, UNDEFINED_SYMBOL
from accel_doctor_checks.common.shadowing import cudnn_check_is_off, unshadow, unshadow_from_a_log
from accel_doctor_checks.common.symptoms import OF_A_BAD_LIBRARY, WRONG_BUILDS

RULE = Rule(
    "cuda.library-shadowed",
    "A foreign library loads in place of torch's own",
    symptom='"libcusparse.so.12: undefined symbol: __nvJitLinkAddData_12_1" or the like on '
    "import, or torch refuses the cuDNN version at the first convolution.",
    cause="LD_LIBRARY_PATH or LD_PRELOAD offers another version of a library that torch brought. "
    "It is raised only for a file that was seen to load, or whose removal cured the import.",
    fix="Take that folder off the variable. pip's torch needs none of the system's CUDA libraries.",
    ignore_when="It is info, and you replaced the library on purpose, as with a cluster's NCCL.",
    sources="/proc/self/maps of a process that imported torch.",
    explains=(*OF_A_BAD_LIBRARY, "cudnn.version-mismatch", "cuda.library-missing", "cudnn.missing"),
    listed_after=WRONG_BUILDS,
)
LOADER_PATH = pattern(r"LD_LIBRARY_PATH[=:]", "LD_LIBRARY_PATH")
# What the loader prints under LD_DEBUG.
LOADED = sign("generating link map")
TRIED = pattern(r"trying file=(\S+)", "trying file=")
NEEDED_BY_A_WHEEL = pattern(r"\bfile=([^\s;]+) \S{0,9} ?needed by \S*-packages/", "needed by")

_CUDAS_SYMBOL = (
    r"undefined symbol: (?:_*(?:nvJitLink|cublas|nccl|cuda[A-Z]|cupti|cusparse|cusolver|nvrtc|"
    r"nvshmem|cudnn)|_Z\w{0,9}cudnn)|"
    r"version '?lib(?:cu(?!rl|ps|rs)|nv)\w+\.so|lib(?:cu(?!rl|ps|rs)|nv)\w+\.so\S*: undefined"
)


@check(RULE)
def on_this_machine(
    libraries: TorchLibraries,
    environment: Environment,
    offers: DriverOffers,
    imported: TorchImport | None,
    clean: CleanImport | None,
    cudnn: Cudnn | None,
) -> Verdicts:
    copies = [library for library in libraries.foreign if library.own_copy]
    if clean and clean.imports and imported:
        culprits, harm = clean.suspects, "and breaks `import torch`"
        proof = [imported.error or "", "torch imports once that is out of the way."]
    elif cudnn and cudnn.foreign and not cuda.cudnn_fits(cudnn.compiled, cudnn.runtime):
        culprits, harm = cudnn.foreign, f"and makes cuDNN {show(cudnn.runtime)}"
        proof = [f"torch was compiled with cuDNN {show(cudnn.compiled)}, and refuses this one."]
    elif copies and (not imported or imported.error):
        yield Outcome.undetermined(f"only a working import shows whether {copies[0].path} loads")
        return
    else:
        loaded = [lib.path for lib in copies if imported and lib.real_path in imported.libraries]
        if loaded:
            yield RULE.info(
                f"{loaded[0]} loads in place of torch's own copy; no harm was seen.", loaded
            )
        return
    first = culprits[0]
    import_fails = imported and imported.error
    yield RULE.found(
        "warning" if cudnn_check_is_off(environment) and not import_fails else "error",
        f"{first.path} loads through {first.variable} in place of torch's own, {harm}.",
        [*proof, f"torch's own is {first.own_copy}." if first.own_copy else ""],
        unshadow(culprits, libraries, environment, offers),
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, environment: Environment, host: Host) -> Verdicts:
    undefined = ticket.quotes(UNDEFINED_SYMBOL, after=1)
    of_cuda = (quote for quote in undefined if re.search(_CUDAS_SYMBOL, quote))
    if quote := next(of_cuda, "") or _traced_by_the_loader(ticket):
        yield RULE.reported(
            "Another version of a CUDA library loads in place of the one that the wheels brought.",
            [quote, ticket.shows(LOADER_PATH)],
            unshadow_from_a_log(environment, host),
            Fix(
                "if that changes nothing, two nvidia-* wheels disagree: install the framework in "
                "a new environment"
            ),
        )


def _traced_by_the_loader(ticket: Ticket) -> str:
    """The line on which a wheel's library gets a CUDA library from outside the wheels."""
    loaded = {place.start for place in ticket.places(LOADED)}
    if not loaded:
        return ""
    needed = {match[1] for match in ticket.matches(NEEDED_BY_A_WHEEL)}
    for place, tried in zip(ticket.places(TRIED), ticket.matches(TRIED)):
        is_foreign = "-packages/" not in tried[1] and re.search(CUDA_LIBRARY, tried[1])
        if place.stop in loaded and is_foreign and posixpath.basename(tried[1]) in needed:
            return tried[0]
    return ""
