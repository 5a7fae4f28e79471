"""The steps in CONTRIBUTING.md give a rule that works, with no other file touched."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_its_two_files_make_a_rule_that_passes_its_tests(tmp_path):
    ignored = shutil.ignore_patterns("data", "e2e", "sim", "unit")
    shutil.copytree(ROOT / "tests", tmp_path / "tests", ignore=ignored)
    shutil.copytree(ROOT / "checks/accel_doctor_checks", tmp_path / "accel_doctor_checks")
    page = (ROOT / "CONTRIBUTING.md").read_text(encoding="utf-8")
    files = dict(re.findall(r"(?s)```python\n# (?:checks/)?(\S+)\n(.*?)```", page))
    for name, source in files.items():
        (tmp_path / name).write_text(source, encoding="utf-8")
    _, its_tests = files
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", its_tests]
    result = subprocess.run(pytest, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, " passed" in result.stdout) == (0, True), result.stdout
