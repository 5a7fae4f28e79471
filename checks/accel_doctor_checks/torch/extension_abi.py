"""torch.extension-abi: a compiled extension was built for another torch."""

from __future__ import annotations

import re

from accel_doctor.api import (
    Finding,
    Fix,
    Outcome,
    Rule,
    Verdicts,
    check,
    install,
    sign,
    ticket_check,
)
from accel_doctor.facts.python import Package
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.torch import ExtensionImports, TorchBuild
from accel_doctor.knowledge.packages import EXTENSIONS
from accel_doctor.knowledge.torch_builds import COMPANIONS
from accel_doctor.knowledge.versions import show
from accel_doctor_checks.common.torch_pins import index_arguments
from accel_doctor_checks.torch._compiled_packages import (
    COMPANION_MESSAGES,
    XFORMERS_WARNING,
    broken_imports,
    is_binary_fault,
    pinned_series,
    unmet_requirement,
)

RULE = Rule(
    "torch.extension-abi",
    "A compiled extension was built for another torch",
    symptom='"undefined symbol: _ZN3c10…" from flash-attn, xformers or the like.',
    cause="torch's C++ interface changes with each release, and the extension was compiled before "
    "torch was last changed. Only --deep imports extensions; otherwise their metadata is read.",
    fix="Install the extension's wheel for this torch, or build it again without pip's cache.",
    ignore_when="Nothing that you run imports that package.",
    listed_after=("torch.wrong-vendor",),
)
MESSAGES = sign(
    "were compiled with different CUDA versions",
    "is not compiled with GPU support",
    "RuntimeError: Not compiled with GPU support",
    "RuntimeError: Not compiled with CUDA support",
    "implementation for device cuda … not found",
)
XFORMERS_ERROR = sign("No operator found for memory_efficient_attention")

# Installing one of these by its name alone does not build it for this torch.
_WITH_THEIR_OWN_GUIDE = (
    "apex",
    "detectron2",
    "pytorch3d",
    "transformer_engine",
    "vllm",
    "torchtext",
)


@check(RULE, ("run", "triage"))
def on_this_machine(torch: TorchBuild, setup: Setup, imports: ExtensionImports | None) -> Verdicts:
    present = [name for name in EXTENSIONS if name in setup.interpreter.modules]
    if not present:
        yield Outcome.not_applicable("no known compiled extension is installed")
    for name in present:
        package = setup.packages.installed.get(name)
        made_for = _made_for_another_series(package, torch) if package else None
        error = imports.errors.get(name) if imports else None
        fix = _fix(name, setup)
        if error and is_binary_fault(error):
            yield RULE.error(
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
            yield RULE.warning(summary, [made_for], fix)
        else:
            yield Outcome.undetermined(f"only --deep imports {name}")


@ticket_check(RULE)
def in_a_log(ticket: Ticket, setup: Setup, failure: Failure) -> Verdicts:
    broken = {
        name: quote for name, quote in broken_imports(ticket).items() if name not in COMPANIONS
    }
    if not ticket.shows(COMPANION_MESSAGES) and (quote := ticket.shows(MESSAGES)):
        broken = {_extension_behind_the_message(ticket, setup): quote}
    for name, quote in broken.items():
        yield _reported(name, quote, setup)
    if not broken and (warning := next(ticket.quotes(XFORMERS_WARNING, after=1), "")):
        finding = _reported("xformers", warning, setup)
        if ticket.shows(XFORMERS_ERROR):
            yield finding
        else:
            yield from failure.as_side_note(finding)


def _reported(name: str, quote: str, setup: Setup) -> Finding:
    summary = f"{name or 'An extension'} was not built for the installed torch."
    return RULE.reported(summary, [quote], _fix(name, setup))


def _extension_behind_the_message(ticket: Ticket, setup: Setup) -> str:
    """The last one that the traceback names, else the only one that is installed, else nothing."""
    traceback = next(ticket.quotes(MESSAGES, before=10))
    if named := [name for name in EXTENSIONS if name in traceback]:
        return max(named, key=traceback.rfind)
    installed = [name for name in EXTENSIONS if name in setup.interpreter.modules]
    return installed[0] if len(installed) == 1 else ""


def _made_for_another_series(package: Package, torch: TorchBuild) -> str | None:
    tag = re.search(r"\+.*?(?:torch|pt)(\d)\.?(\d+)", package.version)
    series = (int(tag[1]), int(tag[2])) if tag else pinned_series(unmet_requirement(package, torch))
    if series and series != torch.release[:2]:
        return f"{package.name} {package.version} is for torch {show(series)}."
    return None


def _fix(name: str, setup: Setup) -> Fix:
    torch, distribution = setup.torch, name.replace("_", "-")
    if name not in EXTENSIONS:
        description = "delete its build folder, and build it again with this torch and its CUDA"
        return Fix(description, risk="changes-packages")
    if name == "xformers" and torch:
        steps = install(
            setup,
            "--upgrade",
            name,
            f"torch=={show(torch.release)}",
            *index_arguments(setup, torch.flavour),
        )
        return Fix("install the xformers that belongs to this torch", steps, "changes-packages")
    if name in _WITH_THEIR_OWN_GUIDE:
        return Fix(
            f"install {distribution} again for this torch, as its own guide says",
            risk="changes-packages",
        )
    steps = install(setup, "--no-cache-dir", "--no-build-isolation", distribution, reinstall=True)
    return Fix(f"build {distribution} again for this torch", steps, "changes-packages")
