"""The one-file build, on every Python that this machine has, with nothing installed."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.e2e.rig import ROOT, execute, report_of, scenario
from tests.machines import DATA

FOUND = {path.parts[-3]: path for path in Path.home().glob(".pyenv/versions/[23].*/bin/python")}
TOO_OLD = [name for name in sorted(FOUND) if name.startswith(("2.", "3.6", "3.7", "3.8"))]
PYTHONS = {"ours": sys.executable, **{k: FOUND[k] for k in sorted(FOUND) if k not in TOO_OLD}}


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one file")
    for name in "accel_doctor", "accel_doctor_checks", "imagesize", "packaging", "pynvml":
        origin = Path(importlib.import_module(name).__file__)
        if origin.name == "__init__.py":
            shutil.copytree(origin.parent, folder / "tree" / name)
        else:
            shutil.copy(origin, folder / "tree")
    target = folder / "accel-doctor.pyz"
    subprocess.run(
        [sys.executable, ROOT / "tools/build_zipapp.py", folder / "tree", target], check=True
    )
    return target


@pytest.mark.parametrize("name", PYTHONS)
def test_it_diagnoses_with_no_install(name, archive, env):
    start, python = [PYTHONS[name], "-IS", archive], env.torch("2.13.0+cpu", None).python
    leak = {"name": "leak", "mib": 9000, "killed": True, "workers": 1}
    run = [*start, "run", "--json", "--no-redact", "--python", python]
    report = report_of(execute(run, on=scenario(processes=[leak]), cwd="/"))
    assert report.problems == ["torch.cpu-build", "memory.leaked"]
    assert f"'{archive}' reclaim" in report.command("memory.leaked")
    for arguments in (
        ["triage", "--markdown", DATA / "tickets/pytorch-43058.txt"],
        ["dataloader", "--dataset", DATA],
        ["run", "--quick", "--script", ROOT / "tests/e2e/trainer.py"],
        ["explain", "install"],
        ["schema"],
    ):
        result = execute([*start, *arguments])
        assert (result.stderr, bool(result.stdout)) == ("", True)


@pytest.mark.parametrize("name", TOO_OLD)
def test_an_old_python_is_told_so(name, archive):
    result = execute([FOUND[name], archive, "run"])
    assert (result.returncode, "needs Python 3.9" in result.stderr) == (2, True)
