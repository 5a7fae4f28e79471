"""The wheel, installed away from the checkout, and plugins beside it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.rig import NO_GPU, ROOT, Venv, execute, report_of


def pip_install(env, source):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    wheels = source / "wheels"
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", wheels, source], check=True
    )
    subprocess.run(
        [*pip, "--python", env.python, "install", "--no-deps", "--no-index", *wheels.iterdir()],
        check=True,
    )


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Like pipx's: the doctor, its dependencies and the example plugin, but no torch."""
    folder = tmp_path_factory.mktemp("installed")
    clutter = shutil.ignore_patterns(".*", "*.egg-info", "build", "tests", "__pycache__")
    source = shutil.copytree(ROOT, folder / "source", ignore=clutter)
    env = Venv(folder / "venv")
    pip_install(env, source)
    pip_install(env, source / "examples/disk-plugin")
    shutil.rmtree(source)
    for entry in next(Path(sys.prefix).glob("lib/python*/site-packages")).iterdir():
        if not entry.name.startswith(("torch", "paddle", "_", "accel")) and entry.suffix != ".pth":
            (env.site / entry.name).symlink_to(entry)
    return env


def run(installed, *arguments, **options):
    return execute([installed.folder / "bin/accel-doctor", *arguments], cwd="/", **options)


def test_the_wheel_works_outside_the_checkout(installed, env):
    assert "schema_version" in run(installed, "schema").stdout
    assert not (installed.site / "checks").exists()
    arguments = ("run", "--json", "--python", env.python, "--only", "torch")
    report = report_of(run(installed, *arguments, on=NO_GPU))
    assert "pip install torch==" in report.command("torch.missing")


@pytest.mark.parametrize("variable", ["VIRTUAL_ENV", "CONDA_PREFIX", "PATH"])
def test_it_examines_the_users_interpreter_and_not_its_own(variable, installed, env):
    value = f"{installed.folder}/bin:{env.folder}/bin" if variable == "PATH" else str(env.folder)
    report = report_of(run(installed, "run", "--json", "--no-redact", env={variable: value}))
    assert report["captures"]["python"]["path"] == str(env.python)


def test_the_example_plugin_probes_checks_and_explains(installed):
    arguments = ("run", "--json", "--only", "disk")
    full = report_of(run(installed, *arguments, env={"TMPDIR": "/proc"}))
    assert (full.problems, full["captures"]["temp_space"]["free_bytes"]) == (["disk.temp-full"], 0)
    assert "Point TMPDIR" in run(installed, "explain", "disk.temp-full").stdout


PLUGIN = """
import sys, time
from accel_doctor.api import *
class Fact: pass
@probe("bad")
def look(context):
    {probe}
    return {{}}
@parser("bad")
def read(capture) -> Fact:
    {parser}
    return Fact()
@check(Rule("bad.check", "title", "symptom", "cause", "fix"))
def judge(fact: Fact):
    {check}
    yield Outcome.passed("")
{module}
"""


@pytest.mark.parametrize(
    ("stage", "code"),
    [
        *(
            (stage, code)
            for stage in ("module", "probe", "parser", "check")
            for code in ("print('noise'); 1 / 0", "sys.exit(3)")
        ),
        ("probe", "time.sleep(600)"),
        ("probe", "return {'a': object()}"),
        ("check", "yield 'text'"),
    ],
)
def test_a_broken_plugin_costs_only_its_own_check(stage, code, installed, env):
    stages = dict.fromkeys(("module", "probe", "parser", "check"), "pass") | {stage: code}
    env.write("bad_plugin.py", PLUGIN.format(**stages))
    env.write("bad-1.dist-info/entry_points.txt", "[accel_doctor.checks]\nbad = bad_plugin\n")
    env.write("corrupt-1.dist-info/entry_points.txt").write_bytes(
        b"\xff[[accel_doctor.checks]\n\0=\n"
    )
    result = run(
        installed,
        "run",
        "--json",
        "--timeout",
        "2",
        "--python",
        env.torch().python,
        env={"PYTHONPATH": str(env.site)},
    )
    report = report_of(result, bugs_expected=True)
    assert report.outcome("plugin.bad" if stage == "module" else "bad.check") == "undetermined"
    assert report.outcome("torch.import-failed") == "passed"
    assert report.outcome("disk.temp-full") != "undetermined"
