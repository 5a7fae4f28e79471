"""Paddle, TensorFlow and JAX as their files describe them, and the CUDA libraries around them."""

from __future__ import annotations

from typing import NamedTuple

from accel_doctor.knowledge.versions import Version


class Framework(NamedTuple):
    """One installed framework other than torch."""

    name: str  # its import name
    version: str
    backend: str  # cpu, cuda, rocm, xpu, or "plugin" for a device that we do not know
    cuda: Version = ()
    cudnn: Version = ()  # the oldest that it accepts
    archs: tuple[str, ...] = ()
    python_tags: tuple[str, ...] = ()  # of its wheel, such as "311"
    oldest_python: Version = ()
    binaries: tuple[str, ...] = ()  # those that load CUDA's libraries
    xpu_runtime: Version = ()
    plugin_version: str = ""  # of JAX's GPU plugin


class LibraryFolder(NamedTuple):
    """A folder with CUDA's runtime, cuBLAS or cuDNN. The loader searches only those `on_path`."""

    path: str
    on_path: bool
    names: tuple[str, ...]
    cudnn: Version = ()


class CudaLibraries(NamedTuple):
    """The folders in which a framework may find CUDA's libraries."""

    folders: tuple[LibraryFolder, ...]
