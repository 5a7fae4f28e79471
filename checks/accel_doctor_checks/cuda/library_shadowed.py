"""cuda.library-shadowed: a foreign library loads in place of torch's own."""

from __future__ import annotations

import posixpath
import re

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, sign, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.nvidia import DriverOffers
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.torch import CleanImport, Cudnn, TorchImport, TorchLibraries
from accel_doctor.knowledge import cuda
from accel_doctor.knowledge.versions import show
from accel_doctor_checks.common.loader_messages import SYMBOL
from accel_doctor_checks.common.missing_libraries import LIBRARY
from accel_doctor_checks.common.shadowing import check_skipped, unshadow, unshadow_from_a_log
from accel_doctor_checks.common.symptoms import OF_A_BAD_LIBRARY, WRONG_BUILDS

RULE = Rule(
    "cuda.library-shadowed",
    "A foreign library loads in place of torch's own",
    symptom='"undefined symbol" on import, or "cuDNN version incompatibility" at the first '
    "convolution.",
    cause="LD_LIBRARY_PATH or LD_PRELOAD offers another version of a library that torch brought. "
    "It is raised only for a file that was seen to load, or whose removal cured the import.",
    fix="Take that folder off the variable. pip's torch needs none of the system's CUDA libraries.",
    ignore_when="It is info, and you replaced the library on purpose, as with a cluster's NCCL.",
    sources="/proc/self/maps of a process that imported torch.",
    explains=(*OF_A_BAD_LIBRARY, "cudnn.version-mismatch", "cuda.library-missing", "cudnn.missing"),
    listed_after=WRONG_BUILDS,
)
TRACE = sign("generating link map")
_CUDAS_SYMBOL = (
    r"undefined symbol: (?:_*(?:nvJitLink|cublas|nccl|cuda[A-Z]|cupti|cusparse|cusolver|nvrtc|"
    r"nvshmem|cudnn)|_Z\w{0,9}cudnn)|"
    r"version '?lib(?:cu|nv)\w+\.so|lib(?:cu|nv)\w+\.so\S*: undefined"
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
            yield RULE.info(
                f"{loaded[0]} loads in place of torch's own copy; no harm was seen.", loaded
            )
        return
    first = culprits[0]
    yield RULE.found(
        "warning" if not (imported and imported.error) and check_skipped(environment) else "error",
        f"{first.path} loads through {first.variable} in place of torch's own, {harm}.",
        [*proof, f"torch's own is {first.own_copy}." if first.own_copy else ""],
        unshadow(culprits, libraries, environment, offers),
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, environment: Environment, host: Host) -> Verdicts:
    quotes = (quote for quote in ticket.quotes(SYMBOL, after=1) if re.search(_CUDAS_SYMBOL, quote))
    if quote := next(quotes, "") or _traced_rival(ticket):
        yield RULE.reported(
            "Another version of a CUDA library loads in place of the one that the wheels brought.",
            [quote, ticket.line_with(r"LD_LIBRARY_PATH[=:]")],
            unshadow_from_a_log(environment, host),
            Fix("if it is unset, two nvidia-* wheels disagree: reinstall the framework afresh"),
        )


def _traced_rival(ticket: Ticket) -> str:
    """In LD_DEBUG's output: a wheel's library whose dependency is found outside the wheels."""
    for place in ticket.places(TRACE):
        tried = re.search(r"trying file=(\S+)", "".join(ticket.lines[: place.start][-1:]))
        if tried and "-packages/" not in tried[1] and re.search(LIBRARY, tried[1]):
            name = re.escape(posixpath.basename(tried[1]))
            if ticket.line_with(rf"file={name}.*needed by \S*-packages/"):
                return tried.group()
    return ""
