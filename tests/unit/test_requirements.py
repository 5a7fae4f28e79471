"""Requirements in other people's metadata, however they are spelt."""

import subprocess
import sys

import pytest

from accel_doctor.knowledge.requirements import allows, oldest_allowed, parse_requirements
from tests.machines import Machine
from tests.support.frameworks import Alone


@pytest.mark.parametrize(
    ("line", "version", "allowed"),
    [
        ("torch==2.8.0", "2.8.0+cpu", True),
        ("torch==2.8.0+cu126", "2.8.0+cpu", False),
        ("torch==2.8.0+cu126", "2.8.0", False),
        ("torch===2.8.0", "2.8.0", True),
        ("torch===2.8.0", "2.8.0+cpu", False),
        ("torch==2.8.*", "2.8.1+cu126", True),
        ("torch>=2.8", "2.9.0a0+50eac81", True),
        ("torch>=2.8", "built by hand", False),
    ],
)
def test_a_version_is_accepted_as_an_installer_would(line, version, allowed):
    (requirement,) = parse_requirements([line])
    assert allows(requirement, version) is allowed


@pytest.mark.parametrize(
    ("line", "oldest"),
    [("python !=3.9.7,>=3.9", (3, 9)), ("python ~=3.10", (3, 10)), ("python <3.13", ())],
)
def test_the_oldest_allowed_version(line, oldest):
    assert list(map(oldest_allowed, parse_requirements([line]))) == [oldest]


@pytest.mark.parametrize(
    ("lines", "mismatched"),
    [
        (["torch (>=2.8, <2.9)"], True),
        (["torch[opt-einsum]==2.8.0"], True),
        (["torch===2.8.0+cu130"], True),
        (["torch===2.14.1+cu130"], False),
        (["torch~=2.14.0"], False),
        (["torch>=>2", "torch (", "torch==2.8.0"], True),
        (["torch>=>2", "torch>=2.14"], False),
        (["torch==2.8.0; sys_platform == 'linux'"], False),
        (["torch==2.8.0; sys_platform != 'linux'"], False),
        (["torchdata==0.1", "torch>=2.14"], False),
    ],
)
def test_a_companions_requirement_on_torch(lines, mismatched):
    report = Machine().package("torchvision", "0.29.1", *lines).diagnose()
    assert report.outcome("torch.companion-mismatch") == ("failed" if mismatched else "passed")


def test_a_malformed_line_does_not_hide_the_wheel_to_reinstall():
    pins = "nvidia-cudnn-cu13 (==", "nvidia-cudnn-cu13 (==9.24.0.43) ; platform_system == 'Linux'"
    machine = Machine().package("torch", "2.14.1+cu130", *pins)
    report = machine.set("torch_libraries", missing=["libcudnn_ops.so.9"]).diagnose()
    assert report.command().endswith(" nvidia-cudnn-cu13==9.24.0.43")


def test_a_malformed_line_does_not_hide_a_frameworks_other_requirements():
    machine = Alone().jax().libraries(cudnn=(9, 1))
    requires = machine.captures["jax_files"]["wheels"]["jax_cuda12_plugin"]["requires"]
    requires[:0] = ["Requires-Python: three", "Requires-Dist: nvidia-cudnn-cu12>=>9"]
    assert machine.diagnose().problems == ["cudnn.version-mismatch"]


def test_packaging_is_not_loaded_when_there_is_no_requirement_to_read():
    code = (
        "import sys; from accel_doctor.cli.examine import load_registry; load_registry('run');"
        "print('packaging.requirements' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
