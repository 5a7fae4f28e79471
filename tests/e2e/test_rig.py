"""What becomes of a test that needs the simulated machine where that cannot start."""

import sys

import pytest

from tests.e2e.rig import ROOT, execute

NEEDS_SIMULATOR = """
from tests.e2e.rig import execute, scenario

def test_it():
    assert execute(["true"], on=scenario()).returncode == 0
"""


@pytest.mark.parametrize(
    ("ci", "status", "summary"), [({}, 0, "1 skipped"), ({"CI": "true"}, 1, "1 failed")]
)
def test_it_is_skipped_except_in_ci(ci, status, summary, tmp_path):
    (tmp_path / "test_simulated.py").write_text(NEEDS_SIMULATOR)
    no_compiler = {"CC": "false", "XDG_CACHE_HOME": str(tmp_path)}
    env = {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **no_compiler, **ci}
    result = execute([sys.executable, "-m", "pytest", "-ra"], env=env, cwd=tmp_path)
    assert (result.returncode, summary in result.stdout) == (status, True), result.stdout
    assert "the simulated machine" in result.stdout
