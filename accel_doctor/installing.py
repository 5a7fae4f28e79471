"""Steps that change packages, in the installer that the user has.

They change only what they name and what that needs, and remove nothing before its replacement has
been fetched.
"""

from __future__ import annotations

import ntpath
import re
from collections.abc import Sequence

from accel_doctor.engine.model import Step
from accel_doctor.facts.setup import Setup

_OPTIONS_WITH_A_VALUE = ("--index-url", "--find-links", "--timeout", "--retries")


def uv_command(setup: Setup) -> str | None:
    """The command, where uv is the installer for this environment."""
    torch = setup.packages.installed.get("torch")
    if setup.packages.made_by_uv or (torch and torch.installer == "uv"):
        return setup.packages.installers.get("uv", "uv")
    return None if "pip" in setup.interpreter.modules else setup.packages.installers.get("uv")


def conda_command(setup: Setup) -> str | None:
    """conda, mamba or micromamba. For a report that does not record which, the variables tell."""
    mamba = setup.environment.get("MAMBA_EXE")
    likely = ntpath.basename(mamba) if mamba and not setup.environment.get("CONDA_EXE") else "conda"
    return setup.packages.installers.get("conda", likely)


def install(setup: Setup, *arguments: str, reinstall: bool = False) -> list[Step]:
    """`reinstall` replaces the packages named even if they are there, and never touches another."""
    flags = ["--no-deps"] if reinstall else []
    if not uv_command(setup):
        flags += ["--force-reinstall"] if reinstall else []
        return [*_get_pip(setup), _pip(setup, "install", *flags, *arguments)]
    # uv's --reinstall and --upgrade apply to every dependency too.
    if reinstall or "--upgrade" in arguments:
        option = "--reinstall-package" if reinstall else "--upgrade-package"
        flags += [word for name in _names(arguments) for word in (option, name)]
    return [_pip(setup, "install", *flags, *(word for word in arguments if word != "--upgrade"))]


def uninstall(setup: Setup, *names: str) -> Step:
    return _pip(setup, "uninstall", *([] if uv_command(setup) else ["--yes"]), *names)


def swap(setup: Setup, removal: Step, *arguments: str) -> list[Step]:
    """For a package that shares files with the one that it replaces: fetch, remove, install."""
    python = setup.interpreter.executable
    folder = f"{setup.interpreter.prefix or '.'}/accel-doctor-wheels"
    wanted = [word for word in arguments if word != "--upgrade"]
    if uv_command(
        setup
    ):  # it has no download command, but keeps in its cache what it installs elsewhere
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


def _names(arguments: Sequence[str]) -> list[str]:
    return [re.split(r"[^\w.-]", word)[0] for word in _requirements(arguments)]
