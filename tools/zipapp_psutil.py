"""Loads the compiled part of psutil, which Python cannot import from inside a zip file.

shiv and pex unpack into a cache in the user's home. This keeps no cache, so the home may be absent,
read-only or shared by many nodes, and there is no known path at which to plant a library.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import module_from_spec
from zipimport import zipimporter

FOLDER = "compiled"
# For each system: the file of psutil's extension, and the platforms of the wheels that we carry.
EXTENSIONS = {
    "linux": (
        "_psutil_linux.abi3.so",
        (
            "manylinux2014_x86_64",
            "manylinux2014_aarch64",
            "musllinux_1_2_x86_64",
            "musllinux_1_2_aarch64",
        ),
    ),
    "darwin": ("_psutil_osx.abi3.so", ("macosx_11_0_arm64", "macosx_10_9_x86_64")),
    "win32": ("_psutil_windows.pyd", ("win_amd64",)),
}
_PREFIX = "accel-doctor-psutil-"


def add_to_path(archive: str) -> None:
    """Make the archive's psutil importable. Where none fits, this Python's own psutil is used."""
    is_free_threaded = "t" in getattr(sys, "abiflags", "")
    if sys.platform not in EXTENSIONS or sys.implementation.name != "cpython" or is_free_threaded:
        return
    file_name, platforms = EXTENSIONS[sys.platform]
    module_name = "psutil." + file_name.partition(".")[0]
    for place in _places(file_name):
        # The system's loader refuses a library for another processor or another C library.
        with suppress(OSError), place as path:
            for platform in platforms:
                inside = os.path.join(archive, FOLDER, platform, file_name)
                with open(path, "wb") as file:
                    file.write(zipimporter(archive).get_data(inside))
                if _load(module_name, path):
                    sys.path.insert(1, os.path.join(archive, FOLDER))
                    return


def _load(name: str, path: str) -> bool:
    loader = ExtensionFileLoader(name, path)
    try:
        module = module_from_spec(ModuleSpec(name, loader, origin=path))
        loader.exec_module(module)
    except ImportError:
        return False
    sys.modules[name] = module
    return True


def _places(file_name: str) -> Iterator[AbstractContextManager[str]]:
    """Where the library may lie while it is loaded. A folder may be read-only, full or noexec."""
    if hasattr(os, "memfd_create"):  # conda's Python lacks it
        yield _in_memory(file_name)
    yield _in_private_folder(file_name, None)
    if sys.platform == "linux":
        yield _in_private_folder(file_name, "/dev/shm")
        yield _in_private_folder(file_name, os.path.expanduser("~"))


@contextmanager
def _in_memory(file_name: str) -> Iterator[str]:
    with open(os.memfd_create(file_name), "rb") as file:
        yield f"/proc/self/fd/{file.fileno()}"


@contextmanager
def _in_private_folder(file_name: str, parent: str | None) -> Iterator[str]:
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix=_PREFIX, dir=parent)
    try:
        yield os.path.join(folder, file_name)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
    if sys.platform == "win32":
        # Windows cannot delete a loaded library, so each run deletes those of earlier runs.
        for entry in os.scandir(os.path.dirname(folder)):
            if entry.name.startswith(_PREFIX) and entry.stat().st_mtime < time.time() - 60:
                shutil.rmtree(entry.path, ignore_errors=True)
