"""Steps that change packages, in the installer that the user has.

They change only what they name and what that needs, and remove nothing before its replacement has
been fetched.
"""

from __future__ import annotations

import ntpath
from collections.abc import Sequence

from accel_doctor.engine.model import Step
from accel_doctor.facts.setup import Setup
from accel_doctor.knowledge.requirements import parse_requirements

_OPTIONS_WITH_A_VALUE = ("--index-url", "--find-links", "--timeout", "--retries")


def uv_command(setup: Setup) -> str | None:
    """The command that runs uv, or None when this environment is managed with pip."""
    torch = setup.packages.installed.get("torch")
    if setup.packages.made_by_uv or (torch and torch.installer == "uv"):
        return setup.packages.installers.get("uv", "uv")
    return None if "pip" in setup.interpreter.modules else setup.packages.installers.get("uv")


def conda_command(setup: Setup) -> str | None:
    """The command that runs conda, mamba or micromamba, or None when none of them is installed.

    A ticket or an older report does not record which one is there, so its variables decide.
    """
    mamba = setup.environment.get("MAMBA_EXE")
    likely = ntpath.basename(mamba) if mamba and not setup.environment.get("CONDA_EXE") else "conda"
    return setup.packages.installers.get("conda", likely)


def install(setup: Setup, *arguments: str, reinstall: bool = False) -> list[Step]:
    """The steps that install packages for the examined interpreter, with pip or with uv.

    `arguments` are requirements and options, as `pip install` takes them. With `reinstall`, the
    named packages are replaced even if they are installed, and no other package is touched.
    """
    flags = ["--no-deps"] if reinstall else []
    if not uv_command(setup):
        if reinstall:
            flags.append("--force-reinstall")
        return [*_get_pip(setup), _pip(setup, "install", *flags, *arguments)]
    # uv's --reinstall and --upgrade apply to every dependency too.
    if reinstall or "--upgrade" in arguments:
        option = "--reinstall-package" if reinstall else "--upgrade-package"
        for requirement in parse_requirements(_requirements(arguments)):
            flags += [option, requirement.name]
    return [_pip(setup, "install", *flags, *(word for word in arguments if word != "--upgrade"))]


def uninstall(setup: Setup, *names: str) -> Step:
    """The step that removes these distributions from the examined interpreter, without asking."""
    flags = [] if uv_command(setup) else ["--yes"]
    return _pip(setup, "uninstall", *flags, *names)


def swap(setup: Setup, removal: Step, *arguments: str) -> list[Step]:
    """The steps that replace a package with another that owns the same files.

    They fetch what `arguments` name, run the step `removal`, and then install what was fetched.
    A failed download therefore leaves the old package in place.
    """
    python = setup.interpreter.executable
    folder = f"{setup.interpreter.prefix or '.'}/accel-doctor-wheels"
    wanted = [word for word in arguments if word != "--upgrade"]
    if uv_command(setup):
        # uv has no download command, but it caches what it installs into another folder.
        fetch = [_pip(setup, "install", "--target", folder, *wanted)]
        finish = install(setup, *arguments)
    else:
        fetch = [*_get_pip(setup), [python, "-m", "pip", "download", "--dest", folder, *wanted]]
        local = ["--no-index", "--find-links", folder]
        finish = [_pip(setup, "install", *_requirements(arguments), *local)]
    tidy = [python, "-c", "import shutil, sys; shutil.rmtree(sys.argv[1])", folder]
    return [*fetch, removal, *finish, tidy]


def _get_pip(setup: Setup) -> list[Step]:
    interpreter = setup.interpreter
    return [] if "pip" in interpreter.modules else [[interpreter.executable, "-m", "ensurepip"]]


def _pip(setup: Setup, command: str, *arguments: str) -> Step:
    python = setup.interpreter.executable
    flags = ["--break-system-packages"] if setup.interpreter.externally_managed else []
    if program := uv_command(setup):
        return [program, "pip", command, "--python", python, *flags, *arguments]
    return [python, "-m", "pip", command, *flags, *arguments]


def _requirements(arguments: Sequence[str]) -> list[str]:
    pairs = zip(["", *arguments], arguments)
    return [word for last, word in pairs if word[0] != "-" and last not in _OPTIONS_WITH_A_VALUE]
