"""Whether each framework's build fits this Python, this vendor, this driver and these GPUs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, check, install
from accel_doctor.facts.frameworks import Framework
from accel_doctor.facts.setup import Setup
from accel_doctor.knowledge.frameworks import TITLES
from accel_doctor.knowledge.versions import parse, show
from accel_doctor_checks.common.cuda_builds import (
    CudaBuild,
    arch_verdict,
    driver_verdict,
    from_source,
    gpu_names,
)
from accel_doctor_checks.common.framework_fixes import distributions, fitting_fixes
from accel_doctor_checks.common.frameworks import NOT_CUDA, softened
from accel_doctor_checks.frameworks.rules import PLUGIN_MISMATCH, RULES

Judge = Callable[[Rule, Framework, Setup], Verdicts]
_NO_GPU = Outcome.not_applicable("no GPU that it could use answers")


def _wrong_python(rule: Rule, framework: Framework, setup: Setup) -> Verdicts:
    ours, tags = setup.interpreter.version[:2], framework.python_tags
    if tags and "".join(map(str, ours)) not in tags:
        evidence = f"Its wheel is for Python {tags[0][0]}.{tags[0][1:]}."
    elif ours < framework.oldest_python:
        evidence = f"It requires Python {show(framework.oldest_python)} or newer."
    else:
        if not tags:
            yield Outcome.undetermined("its metadata names no Python")
        return
    names = distributions(framework, setup) or [framework.name]
    # The second install adds the dependencies, which a reinstall leaves alone.
    steps = [*install(setup, *names, reinstall=True), install(setup, *names)[-1]]
    yield rule.error(
        f"{TITLES[framework.name]} {framework.version} cannot be imported by Python {show(ours)}.",
        [evidence],
        Fix("install it for this Python", steps, "changes-packages"),
        Fix("run it with the Python that it was installed for"),
    )


def _cannot_use_the_cards(rule: Rule, framework: Framework, setup: Setup, kind: str) -> Verdicts:
    title, vendor = TITLES[framework.name], setup.other_vendor
    summary = f"{title} {framework.version} is a {kind} build, which cannot use"
    evidence = [f"{', '.join(distributions(framework, setup)) or title} is installed."]
    if setup.platform:
        fixes = fitting_fixes(framework, setup) or [from_source(title)]
        yield rule.error(f"{summary} the {gpu_names(setup.platform.gpus)}.", evidence, *fixes)
    elif vendor and framework.name in vendor.other_frameworks:
        if framework.backend != vendor.backend:
            fix = Fix(f"install {vendor.other_frameworks[framework.name]}", risk="changes-packages")
            yield rule.warning(f"{summary} {vendor.title}'s {vendor.kind}s.", evidence, fix)
    else:
        yield _NO_GPU


def _cpu_build(rule: Rule, framework: Framework, setup: Setup) -> Verdicts:
    if framework.name == "jax" and setup.environment.get("JAX_PLATFORMS") == "cpu":
        yield Outcome.not_applicable("JAX_PLATFORMS asks for the CPU")
    elif framework.backend == "cpu":
        yield from _cannot_use_the_cards(rule, framework, setup, "CPU")


def _wrong_vendor(rule: Rule, framework: Framework, setup: Setup) -> Verdicts:
    if framework.backend == "plugin":
        yield Outcome.undetermined("it has a plugin for a device that is unknown here")
    elif setup.platform and framework.backend in ("rocm", "xpu") and setup.vendors:
        yield Outcome.not_applicable("it may be meant for the other accelerator here")
    elif framework.backend != "cpu" and not (setup.platform and framework.backend == "cuda"):
        yield from _cannot_use_the_cards(rule, framework, setup, framework.backend)


def _as_build(framework: Framework) -> CudaBuild:
    return CudaBuild(TITLES[framework.name], framework.version, framework.cuda, framework.archs)


def _driver_too_old(rule: Rule, framework: Framework, setup: Setup) -> Verdicts:
    if framework.backend != "cuda":
        yield NOT_CUDA
    elif not setup.platform:
        yield _NO_GPU
    else:
        fixes = partial(fitting_fixes, framework, setup)
        yield driver_verdict(rule, _as_build(framework), setup.platform, setup.host, fixes)


def _arch_unsupported(rule: Rule, framework: Framework, setup: Setup) -> Verdicts:
    if framework.backend != "cuda":
        yield NOT_CUDA
    elif not setup.platform:
        yield _NO_GPU
    else:
        fixes = partial(fitting_fixes, framework, setup, newest=True)
        yield arch_verdict(rule, _as_build(framework), setup.platform, setup.environment, fixes)


def _plugin_mismatch(rule: Rule, jax: Framework, setup: Setup) -> Verdicts:
    if not jax.plugin_version:
        yield Outcome.not_applicable("no GPU plugin is installed")
    elif parse(jax.plugin_version)[:3] != parse(jax.version)[:3]:
        fixes = fitting_fixes(jax, setup) if jax.backend == "cuda" else []
        yield rule.error(
            f"JAX's GPU plugin {jax.plugin_version} was not built for jaxlib {jax.version}.",
            ["The two have to have the same version."],
            *(fixes or [Fix(f"install the plugin at {jax.version}", risk="changes-packages")]),
        )


def _declare(rule: Rule, judge: Judge) -> object:
    name = rule.id.partition(".")[0]

    def on_this_machine(frameworks: list[Framework] | None, setup: Setup) -> Verdicts:
        framework = next((found for found in frameworks or () if found.name == name), None)
        if framework:
            yield from softened(name, setup, judge(rule, framework, setup))
        elif name in setup.interpreter.modules:
            yield Outcome.undetermined(f"{TITLES[name]}'s files do not say which build it is")
        else:
            yield Outcome.not_applicable(f"{TITLES[name]} is not installed")

    return check(rule)(on_this_machine)


def _checks() -> Iterator[object]:
    for rules in RULES.values():
        yield _declare(rules.wrong_python, _wrong_python)
        yield _declare(rules.cpu_build, _cpu_build)
        yield _declare(rules.wrong_vendor, _wrong_vendor)
        yield _declare(rules.driver_too_old, _driver_too_old)
        yield _declare(rules.arch_unsupported, _arch_unsupported)
    yield _declare(PLUGIN_MISMATCH, _plugin_mismatch)


PARTS = tuple(_checks())
