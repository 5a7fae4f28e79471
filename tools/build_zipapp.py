"""Packs accel-doctor and its dependencies into one file.

    python -m tools.build_zipapp [OUT.pyz]

The wheels are fetched once, into build/. Without OUT.pyz, that is all it does.
"""

from __future__ import annotations

import compileall
import hashlib
import py_compile
import re
import shutil
import subprocess
import sys
import tempfile
import zipapp
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

from packaging.requirements import Requirement

from tools.requirements import requirements
from tools.zipapp_psutil import EXTENSIONS, FOLDER

ROOT = Path(__file__).parents[1]
OLDEST_PYTHON = "3.9"
PACKAGES = (ROOT / "accel_doctor", ROOT / "checks/accel_doctor_checks")
PLATFORMS = {platform: file for file, platforms in EXTENSIONS.values() for platform in platforms}
# pip judges markers for the machine that it runs on, so it would leave these out.
WINDOWS_ONLY = ["colorama"]
# rich requires these large packages, and little of them is ever imported.
NOT_WORTH_BYTECODE = re.compile(r"pygments.(lexers|styles|formatters)")


def download(folder: Path, platform: str, *wanted: str) -> None:
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
    target = ["--only-binary", ":all:", "--python-version", OLDEST_PYTHON, "--platform", platform]
    subprocess.run([*pip, *target, "--dest", folder / platform, *wanted], check=True)


def fetch_wheels() -> Path:
    """A folder with the pure wheels in `any`, and psutil's in a folder for each platform."""
    wanted = [*requirements(), *WINDOWS_ONLY]
    digest = hashlib.sha256(repr((wanted, PLATFORMS)).encode()).hexdigest()[:12]
    wheels = ROOT / "build" / f"zipapp-wheels-{digest}"
    if wheels.exists():
        return wheels
    wheels.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=wheels.parent) as scratch:
        folder = Path(scratch, "wheels")
        [psutil] = [line for line in wanted if Requirement(line).name == "psutil"]
        download(folder, "any", *(line for line in wanted if line != psutil))
        for platform in PLATFORMS:
            download(folder, platform, psutil)
            # One copy of psutil's Python code serves every platform, so the versions must agree.
            psutil = "psutil==" + wheel_in(folder / platform).name.split("-")[1]
        with suppress(OSError):  # A parallel run got there first.
            folder.rename(wheels)
    return wheels


def wheel_in(folder: Path) -> Path:
    return next(folder.glob("*.whl"))


def unpack(wheels: Path, tree: Path) -> None:
    for path in (wheels / "any").iterdir():
        with ZipFile(path) as wheel:
            wheel.extractall(tree)
    for platform, file in PLATFORMS.items():
        with ZipFile(wheel_in(wheels / platform)) as wheel:
            if not (tree / FOLDER).exists():
                portable = [name for name in wheel.namelist() if not name.endswith(file)]
                wheel.extractall(tree / FOLDER, portable)
            (tree / FOLDER / platform).mkdir()
            (tree / FOLDER / platform / file).write_bytes(wheel.read(f"psutil/{file}"))


def build(target: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch)
        unpack(fetch_wheels(), tree)
        for package in PACKAGES:
            clutter = shutil.ignore_patterns("__pycache__", ".*")
            shutil.copytree(package, tree / package.name, ignore=clutter)
        shutil.copy(ROOT / "tools/zipapp_main.py", tree / "__main__.py")
        shutil.copy(ROOT / "tools/zipapp_psutil.py", tree)
        # A zip gets no bytecode cache. Another Python than this one falls back on the source.
        compileall.compile_dir(
            tree,
            quiet=1,
            legacy=True,
            rx=NOT_WORTH_BYTECODE,
            stripdir=scratch,
            invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH,
        )
        target.parent.mkdir(parents=True, exist_ok=True)
        zipapp.create_archive(tree, target, "/usr/bin/env python3", compressed=True)
    target.chmod(0o755)


if __name__ == "__main__":
    if sys.argv[1:]:
        build(Path(sys.argv[1]))
    else:
        fetch_wheels()
