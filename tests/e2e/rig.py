"""Runs the installed command, here or on the simulated machine, against real interpreters."""

import json
import os
import subprocess
import sys
import tempfile
import venv
from functools import cache
from pathlib import Path

import pytest

from tests.machines import CUDA_13_ARCHS, MODELS, uuid
from tests.reports import Report

ROOT = Path(__file__).parents[2]
DOCTOR = str(Path(sys.executable).with_name("accel-doctor"))
SIMULATE = [sys.executable, str(ROOT / "tests/sim/simulate.py")]
_INHERITED = ("PATH", "HOME", "LANG", "XDG_CACHE_HOME")


def scenario(*models, **fields):
    gpus = [
        {
            "name": MODELS[model][0],
            "compute_capability": "{}.{}".format(*MODELS[model][1]),
            "uuid": uuid(n),
            "bus_id": f"0000:{0x17 + 0x10 * n:02x}:00.0",
            "minor": n,
            "total_mib": 81920,
            "reserved_mib": 768,
        }
        for n, model in enumerate(models or ("A100", "A100"))
    ]
    return {"gpus": gpus, **fields}


def node(count, sick=None, **fields):
    """A100s that give their health. `sick` has, by index, the readings that differ."""
    machine = scenario(*["A100"] * count, **fields)
    links = {"pcie_width": 16, "pcie_max_width": 16, "pcie_generation": 4, "pcie_max_generation": 4}
    healthy = {"ecc": 1, "clock_events": 1, "recovery_action": 0, "nvlinks": 12, **links}
    for number, gpu in enumerate(machine["gpus"]):
        gpu["health"] = {**healthy, **(sick or {}).get(number, {})}
    return machine


def fault(call, action, gpu=-1):
    return {"call": call, "action": action, "gpu": gpu}


NO_GPU = {"kernel_driver": None, "libraries": False}
OLD_DRIVER = {"driver": "535.183.01", "cuda": "12.2"}


@cache
def _why_no_simulation():
    if sys.platform != "linux" or os.geteuid() != 0:
        return "the simulated machine needs root on Linux, for its namespaces and device nodes"
    argv = [*SIMULATE, str(ROOT / "tests/sim/scenarios/healthy.json"), "--", "true"]
    result = subprocess.run(argv, capture_output=True, text=True)
    return (
        f"the simulated machine cannot start here: {result.stderr}" if result.returncode else None
    )


def require_simulator():
    """In CI a skip would hide most of the end-to-end tests behind a pass, so there it fails."""
    if reason := _why_no_simulation():
        if os.environ.get("CI"):
            pytest.fail(f"CI is set, so this test may not be skipped, but {reason}", pytrace=False)
        pytest.skip(reason)


def environment(**variables):
    return {**{name: os.environ[name] for name in _INHERITED if name in os.environ}, **variables}


def execute(argv, on=None, env=None, **options):
    """`on` is a scenario, or None for this machine."""
    options = {"capture_output": True, "text": True, "timeout": 300, **options}
    argv, env = [str(word) for word in argv], environment(**(env or {}))
    if on is None:
        return subprocess.run(argv, env=env, **options)
    require_simulator()
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(on, file)
        file.flush()
        return subprocess.run([*SIMULATE, file.name, "--", *argv], env=env, **options)


def doctor(*arguments, **options):
    return execute([DOCTOR, *arguments], **options)


def report_of(result, **options):
    assert result.returncode in (0, 1), result.stderr
    report = Report(json.loads(result.stdout), **options)
    assert result.returncode == (report["status"] == "error")
    return report


def diagnose(*arguments, **options):
    return report_of(doctor("run", "--json", "--no-redact", *arguments, **options))


class Venv:
    """A real, empty environment, into which a test writes the files of an install."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder, self.python = folder, folder / "bin/python"
        self.site = next(folder.glob("lib/python*/site-packages"))

    def write(self, name, text=""):
        path = self.site / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def package(self, name, version, code="", requires=()):
        lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
        self.write(f"{name}-{version}.dist-info/METADATA", "\n".join(lines) + "\n")
        self.write(f"{name}/__init__.py", code)
        return self

    def torch(self, version="2.14.1+cu130", cuda="13.0", archs=CUDA_13_ARCHS, code=""):
        """The files that describe a wheel. Only `make test-cuda` has the real CUDA ones."""
        flags = ";".join(f"-gencode;arch=compute_{arch[3:]},code={arch}" for arch in archs.split())
        self.write("torch/version.py", f"__version__ = {version!r}\ncuda = {cuda!r}\nhip = None\n")
        self.write("torch/include/ATen/cuda/CUDAConfig.h", f'#define NVCC_FLAGS_EXTRA "{flags}"\n')
        return self.package("torch", version.partition("+")[0], code)

    def borrow_packages(self, python=sys.executable):
        """Put another environment's packages, such as its real torch, behind this one's."""
        site = next(Path(python).parents[1].glob("lib/python*/site-packages"))
        self.write("borrowed.pth", f"{site}\n")
        return self


def compile_library(path, source, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    argv = [
        "cc",
        "-shared",
        "-fPIC",
        "-x",
        "c",
        "-",
        "-o",
        path,
        f"-Wl,-soname,{path.name}",
        *flags,
    ]
    subprocess.run(argv, input=source, text=True, check=True)
    return path
