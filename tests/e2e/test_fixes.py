"""The printed install commands, run with real pip and uv on stand-in wheels."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pip
import pytest

from tests.e2e.rig import NO_GPU, OLD_DRIVER, diagnose, execute, scenario
from tests.e2e.wheels import write_flavour, write_wheel

UV = Path(sys.executable).with_name("uv")
PINNED = ["numpy==1.26.4", "filelock==1.26.4"]
both = pytest.mark.parametrize("installer", ["pip", "uv"])


@pytest.fixture(scope="module")
def indexes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("indexes")
    for flavour in "cpu", "cu126", "cu130":
        write_flavour(folder / flavour, flavour)
    write_flavour(folder / "default", "cu130", label="")
    for name, cuda in ("paddlepaddle", "False"), ("paddlepaddle-gpu", "12.6"):
        version = f"full_version = '3.3.1'\ncuda_version = {cuda!r}\n"
        files = {"paddle/__init__.py": "", "paddle/version.py": version}
        write_wheel(folder / "default", name, "3.3.1", files, ["numpy"])
    return folder


class Patient:
    """A real environment. Its only indexes are folders, whatever this machine is set to use."""

    def __init__(self, env, indexes, installer, index, *requirements):
        self.env, self.indexes = env, indexes
        self.variables = {
            "PATH": os.pathsep.join([*[str(UV.parent)] * (installer == "uv"), "/usr/bin", "/bin"]),
            "HOME": str(env.folder),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "UV_NO_CONFIG": "1",
        }
        if installer == "pip":
            (env.site / "pip").symlink_to(Path(pip.__file__).parent)
        program = [UV, "pip"] if installer == "uv" else [env.python, "-m", "pip"]
        where = ["--python", env.python] if installer == "uv" else []
        source = ["--index-url", (indexes / index).as_uri()]
        argv = [*program, "install", *where, *source, *PINNED, *requirements]
        execute(argv, env=self.variables, check=True)

    def diagnose(self, machine):
        return diagnose("--quick", "--python", self.env.python, on=machine, env=self.variables)

    def paste(self, command, reachable=True):
        root = (self.indexes if reachable else self.indexes / "absent").as_uri()
        command = command.replace("https://download.pytorch.org/whl", root)
        command = re.sub(r"https://\S*paddle\S*", f"{root}/default", command)
        assert "https:" not in command
        return execute(["sh", "-c", command], env=self.variables)

    @property
    def installed(self):
        return sorted(path.name[:-10] for path in self.env.site.glob("*.dist-info"))

    @property
    def cudnn(self):
        return (self.env.site / "nvidia/cudnn/lib/libcudnn.so.9").read_text()


@both
def test_switching_cuda_there_and_back_changes_nothing_else(installer, env, indexes):
    patient = Patient(env, indexes, installer, "default", "torch", "torchvision")
    for machine, flavour in (scenario(**OLD_DRIVER), "cu126"), (scenario("5090"), "cu130"):
        result = patient.paste(patient.diagnose(machine).command())
        assert result.returncode == 0, result.stderr
        assert patient.installed == [
            "filelock-1.26.4",
            "numpy-1.26.4",
            "nvidia_cudnn_cu12-9.24.0",
            "nvidia_cudnn_cu13-9.24.0",
            f"torch-2.14.1+{flavour}",
            f"torchvision-0.29.1+{flavour}",
        ]
        assert (patient.cudnn, patient.diagnose(machine).problems) == (flavour, [])


@both
def test_offline_the_fix_fails_although_a_cpu_wheel_is_at_hand(installer, env, indexes):
    patient = Patient(env, indexes, installer, "cpu", "torch")
    before, at_hand = patient.installed, str(indexes / "cpu/torch")
    patient.variables.update(PIP_FIND_LINKS=at_hand, UV_FIND_LINKS=at_hand)
    assert patient.paste(patient.diagnose(scenario()).command(), reachable=False).returncode
    assert patient.installed == before


@both
def test_a_damaged_torch_is_replaced_alone(installer, env, indexes):
    patient = Patient(env, indexes, installer, "cpu", "torch")
    before, damaged = patient.installed, env.site / "torch/__init__.py"
    damaged.unlink()  # uv links it to its cache
    damaged.write_text("raise OSError('file too short')")
    report = diagnose("--python", env.python, on=NO_GPU, env=patient.variables)
    assert patient.paste(report.command("torch.import-failed")).returncode == 0
    assert (patient.installed, damaged.read_text()) == (before, "")


@both
def test_a_framework_is_removed_only_once_its_replacement_is_here(installer, env, indexes):
    patient = Patient(env, indexes, installer, "default", "paddlepaddle")
    before, command = patient.installed, patient.diagnose(scenario()).command("paddle.cpu-build")
    assert patient.paste(command, reachable=False).returncode
    assert patient.installed == before
    assert patient.paste(command).returncode == 0
    assert patient.installed == [*before[:2], "paddlepaddle_gpu-3.3.1"]
    assert "12.6" in (env.site / "paddle/version.py").read_text()
    assert not (env.folder / "accel-doctor-wheels").exists()


@pytest.mark.skipif(not shutil.which("micromamba"), reason="micromamba is not installed")
def test_micromamba_gives_up_its_torch_only_once_the_wheel_is_here(env, indexes, tmp_path):
    patient, micromamba = Patient(env, indexes, "pip", "cpu"), shutil.which("micromamba")
    package, meta = tmp_path / "package", env.folder / "conda-meta"
    shutil.unpack_archive(
        next(indexes.glob("cpu/torch/*.whl")), package / env.site.relative_to(env.folder), "zip"
    )
    files = [str(path.relative_to(package)) for path in package.rglob("*") if path.is_file()]
    (package / "info").mkdir(), meta.mkdir()
    (package / "info/files").write_text("\n".join(files))
    record = {
        "name": "pytorch",
        "version": "2.14.1",
        "build": "0",
        "build_number": 0,
        "depends": [],
    }
    (package / "info/index.json").write_text(json.dumps(record))
    archive = shutil.make_archive(tmp_path / "pytorch-2.14.1-0", "bztar", package)
    patient.variables["MAMBA_OFFLINE"] = "true"
    argv = [micromamba, "install", "--yes", "--prefix", env.folder, archive]
    execute(argv, env=patient.variables, check=True)
    before, command = patient.installed, patient.diagnose(scenario()).command()
    assert patient.paste(command, reachable=False).returncode
    assert (patient.installed, len(list(meta.glob("*.json")))) == (before, 1)
    result = patient.paste(command)
    assert result.returncode == 0, result.stderr
    assert (list(meta.glob("*.json")), patient.diagnose(scenario()).problems) == ([], [])
    assert {"torch-2.14.1+cu130", "filelock-1.26.4"} <= set(patient.installed)
