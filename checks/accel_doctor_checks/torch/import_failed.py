"""torch.import-failed: `import torch` raises or crashes."""

from __future__ import annotations

import re

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, install, sign, ticket_check
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.tickets import Ticket
from accel_doctor.facts.torch import TorchBuild, TorchImport
from accel_doctor_checks.common.device_fixes import RUN_THERE
from accel_doctor_checks.common.nvidia_evidence import lacks_driver
from accel_doctor_checks.common.torch_fixes import fitting_torch_fixes, reinstall_fix

RULE = Rule(
    "torch.import-failed",
    "`import torch` raises or crashes",
    symptom="A traceback or a segmentation fault before any of your code runs.",
    cause="The install is damaged or was made for another Python, a dependency is gone, or a file "
    "of yours is named torch.py.",
    fix="Mend the finding above it, if there is one. Otherwise reinstall torch.",
    listed_after=("torch.missing", "torch.no-wheel-for-python"),
)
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
BROKEN = sign(
    "Error loading … torch\\lib … or one of its dependencies",
    "undefined symbol: iJIT_NotifyEvent",
    "Failed to load PyTorch C extensions",
    "libtorch_global_deps.so: cannot open shared object file",
    "libtorch_cpu.so: cannot enable executable stack",
    "partially initialized module 'torch' has no attribute",
    "No module named 'torch._C'",
    "'torch' is not a package",
)
IN_IMPORT = sign("from torch._C import", "in _load_global_deps")


@check(RULE)
def shadowed_by_a_script(setup: Setup) -> Verdicts:
    origin = setup.interpreter.modules.get("torch", "")
    if not origin or origin.endswith("__init__.py"):
        yield Outcome.not_applicable("torch is not installed")
        return
    yield RULE.error(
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


@check(RULE)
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
    yield RULE.error(
        f"`import torch` fails: {imported.error.splitlines()[0][:200]}",
        [imported.error, last_words, _built_for_another_python(setup.torch, setup)],
        *fixes,
    )


@ticket_check(RULE)
def in_a_log(ticket: Ticket, setup: Setup) -> Verdicts:
    in_import = (
        re.search(r"(?:Import|OS)Error.*", quote) for quote in ticket.quotes(IN_IMPORT, after=4)
    )
    in_torch = r"(?:Import|OS)Error: .*[/\\]torch[/\\]+(?:lib[/\\]|_C\.)"
    quote = ticket.shows(BROKEN) or next((match.group() for match in in_import if match), "")
    quote = quote or ticket.line_with(in_torch)
    if not quote or "1455" in quote:  # that one is a lack of memory
        return
    fixes = [Fix("install torch again, in a new environment", risk="changes-packages"), RUN_THERE]
    if "iJIT" in quote:
        steps = [["conda", "install", "mkl<2024.1"]]
        fixes.insert(
            0, Fix("install the MKL that this torch was built with", steps, "changes-packages")
        )
    elif re.search("partially init|not a package", quote):
        fixes.insert(0, Fix("rename your own file torch.py"))
    elif setup.host.windows:
        fixes.insert(
            0, Fix("install the latest Microsoft Visual C++ Redistributable", risk="changes-system")
        )
    yield RULE.reported("`import torch` fails.", [quote], *fixes)


def _built_for_another_python(torch: TorchBuild | None, setup: Setup) -> str:
    ours = "".join(map(str, setup.interpreter.version[:2]))
    if not torch or not torch.python_tags or ours in torch.python_tags:
        return ""
    theirs = torch.python_tags[0]
    return f"This torch was built for Python {theirs[0]}.{theirs[1:]}, not {ours[0]}.{ours[1:]}."
