"""Whether the installed torch can use a vendor's cards."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, install
from accel_doctor.facts.setup import Setup
from accel_doctor.facts.torch import TorchBuild
from accel_doctor.facts.vendors import Install, Stack
from accel_doctor.knowledge import versions
from accel_doctor.knowledge.packages import OTHER_FRAMEWORKS
from accel_doctor_checks.common.torch_fixes import fitting_torch_fixes
from accel_doctor_checks.common.vendor_stacks import NO_STACK
from accel_doctor_checks.pytorch.companions import COMPANION_MISMATCH
from accel_doctor_checks.pytorch.fit import CPU_BUILD, WRONG_VENDOR


def _verdicts(rule: Rule, stacks: list[Stack], torch: TorchBuild, setup: Setup) -> Verdicts:
    modules = setup.interpreter.modules
    ours = Install(torch.backend, modules, setup.interpreter.machine)
    misfits = [stack.vendor.misfit(ours) for stack in stacks]
    if not setup.other_vendor:
        yield NO_STACK
    elif not torch.flavour:
        yield Outcome.undetermined("which build of torch this is is unknown")
    elif all(misfits):
        vendor = setup.other_vendor
        # Where the CPU build is the right one, it is not what is wrong.
        if (rule.id == "torch.cpu-build") != (
            torch.backend == "cpu" and vendor.torch_flavour != "cpu"
        ):
            return
        if any(name in modules for name in OTHER_FRAMEWORKS):  # torch is there for its data tools
            yield Outcome.not_applicable("another framework here may use the cards")
            return
        yield rule.error(
            f"torch {torch.version} cannot use {vendor.title}'s {vendor.kind}s.",
            [f"It is a {torch.backend} build. {vendor.misfit(ours)}"],
            *(fitting_torch_fixes(setup) or [Fix(f"install the torch of {vendor.title}'s guide")]),
        )


@check(CPU_BUILD, ("run", "triage"))
def cpu_build(stacks: list[Stack], torch: TorchBuild, setup: Setup) -> Verdicts:
    yield from _verdicts(CPU_BUILD, stacks, torch, setup)


@check(WRONG_VENDOR, ("run", "triage"))
def wrong_vendor(stacks: list[Stack], torch: TorchBuild, setup: Setup) -> Verdicts:
    yield from _verdicts(WRONG_VENDOR, stacks, torch, setup)


@check(COMPANION_MISMATCH, ("run", "triage"))
def plugin_version(torch: TorchBuild, setup: Setup) -> Verdicts:
    name = setup.other_vendor.torch_plugin if setup.other_vendor else ""
    plugin = setup.packages.installed.get(name.replace("-", "_"))
    if not plugin:
        yield NO_STACK
    elif versions.parse(plugin.version)[:2] != torch.release[:2]:
        steps = install(setup, f"{name}=={versions.show(torch.release[:2])}.*")
        yield COMPANION_MISMATCH.error(
            f"{name} {plugin.version} was not built for torch {torch.version}.",
            ["The two have to have the same version."],
            Fix(f"install the {name} that belongs to this torch", steps, "changes-packages"),
        )
