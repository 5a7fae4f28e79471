"""Is torch installed, can it be, and does it import?"""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, install
from accel_doctor.facts.devices import Inventory
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.torch import TorchBuild, TorchImport
from accel_doctor.knowledge import versions
from accel_doctor.knowledge.packages import OTHER_FRAMEWORKS
from accel_doctor_checks.common.nvidia_evidence import lacks_driver
from accel_doctor_checks.common.torch_choice import best_build
from accel_doctor_checks.common.torch_fixes import fitting_torch_fixes, reinstall_fix

MISSING = Rule(
    "torch.missing",
    "The examined interpreter has no torch",
    symptom="\"ModuleNotFoundError: No module named 'torch'\".",
    cause="torch is not installed, or is installed for another interpreter: an environment that is "
    "not active, or a `pip` that belongs to another Python.",
    fix="Name the right interpreter with --python, or run the command from `accel-doctor explain "
    "install`.",
    ignore_when="You use another framework. With Paddle, TensorFlow or JAX installed it is not "
    "raised.",
)
NO_WHEEL = Rule(
    "torch.no-wheel-for-python",
    "No fitting torch is published for this Python",
    symptom='pip says "No matching distribution found for torch".',
    cause="Wheels exist for 64-bit CPython in a range of versions. This Python is too new, too old "
    "for the torch that the GPU needs, 32-bit, or not CPython.",
    fix="Make an environment with a Python that has a wheel.",
    ignore_when="Your Python is newer than this release's table, and pip does find a wheel.",
    sources="PyTorch's RELEASE.md.",
    explains=("torch.missing",),
)
IMPORT_FAILED = Rule(
    "torch.import-failed",
    "`import torch` raises or crashes",
    symptom="A traceback or a segmentation fault before any of your code runs.",
    cause="The install is damaged or was made for another Python, a dependency is gone, or a file "
    "of yours is named torch.py.",
    fix="Mend the finding above it, if there is one. Otherwise reinstall torch.",
    listed_after=("torch.missing", "torch.no-wheel-for-python"),
)
_NO_PUBLISHED_BUILD = Fix("build torch from source: no published build fits this machine")
_DEPENDENCIES = (
    "typing_extensions",
    "sympy",
    "networkx",
    "jinja2",
    "fsspec",
    "filelock",
    "mpmath",
    "numpy",
)


def _wanted_but_absent(setup: Setup) -> Outcome | None:
    """None when torch is absent and should not be; else the outcome for a check about that."""
    modules = setup.interpreter.modules
    if "torch" in modules:
        return Outcome.passed("")
    if others := [name for name in OTHER_FRAMEWORKS if name in modules]:
        return Outcome.not_applicable(f"this environment uses {others[0]}")
    return None


@check(NO_WHEEL)
def no_wheel(setup: Setup) -> Verdicts:
    if outcome := _wanted_but_absent(setup):
        yield outcome
    elif not best_build(setup) and (build := best_build(setup, any_python=True)) and build.pythons:
        python = setup.interpreter
        oldest, newest = map(versions.show, build.pythons)
        yield NO_WHEEL.error(
            "No torch wheel that fits this machine is known for Python "
            f"{versions.show(python.version[:2])}.",
            [
                f"This is {python.bits}-bit {python.implementation} "
                f"{versions.show(python.version)}.",
                f"torch {build.release} fits, and has wheels for 64-bit CPython {oldest} to "
                f"{newest}.",
            ],
            *fitting_torch_fixes(setup),
        )


@check(MISSING)
def missing(setup: Setup, inventories: list[Inventory] | None) -> Verdicts:
    if outcome := _wanted_but_absent(setup):
        yield outcome
        return
    python = setup.interpreter
    # With no accelerator and no environment chosen, nothing says that anyone trains here.
    expected = inventories or python.chosen_by not in ("PATH", "own")
    source = {"own": "It is accel-doctor's own"}.get(
        python.chosen_by, f"It was chosen by {python.chosen_by}"
    )
    yield MISSING.found(
        "error" if expected else "info",
        f"torch is not installed for {python.executable}.",
        [f"{source}. If you train with another interpreter, name it with --python."],
        *(fitting_torch_fixes(setup) or [_NO_PUBLISHED_BUILD]),
    )


@check(IMPORT_FAILED)
def shadowed_by_a_script(setup: Setup) -> Verdicts:
    origin = setup.interpreter.modules.get("torch", "")
    if not origin or origin.endswith("__init__.py"):
        yield Outcome.not_applicable("torch is not installed")
        return
    yield IMPORT_FAILED.error(
        "`import torch` finds a lone file of that name, not the package.",
        [f"It finds {origin}, which was not run."],
        Fix(
            "rename the file",
            [
                ["ren", origin, "my_torch.py"]
                if setup.host.windows
                else ["mv", "-n", origin, origin.removesuffix("torch.py") + "my_torch.py"]
            ],
        ),
    )


@check(IMPORT_FAILED)
def import_failed(imported: TorchImport, setup: Setup) -> Verdicts:
    if imported.error is None:
        return
    if lacks_driver(imported.error):
        yield Outcome.undetermined("this torch imports only where NVIDIA's driver is installed")
        return
    fixes = [reinstall_fix(setup)]
    absent = re.search(r"No module named '(\w+)'", imported.error)
    if absent and absent[1] in _DEPENDENCIES:
        fixes.insert(0, Fix(f"install {absent[1]}", install(setup, absent[1]), "changes-packages"))
    elif "GLIBC_" in imported.error:
        fixes = fitting_torch_fixes(setup) or fixes
    last_words = (
        "\n".join(imported.output.splitlines()[-3:]) if "killed by" in imported.error else ""
    )
    yield IMPORT_FAILED.error(
        f"`import torch` fails: {imported.error.splitlines()[0][:200]}",
        [imported.error, last_words, _built_for_another_python(setup.torch, setup)],
        *fixes,
    )


def _built_for_another_python(torch: TorchBuild | None, setup: Setup) -> str:
    ours = "".join(map(str, setup.interpreter.version[:2]))
    if not torch or not torch.python_tags or ours in torch.python_tags:
        return ""
    theirs = torch.python_tags[0]
    return f"This torch was built for Python {theirs[0]}.{theirs[1:]}, not {ours[0]}.{ours[1:]}."
