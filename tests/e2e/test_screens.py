"""Tables and progress on a real pseudo-terminal."""

import re
import sys

import pytest

from tests.e2e.rig import DOCTOR, doctor, environment, scenario
from tests.e2e.shell import HERE, shell
from tests.e2e.terminal import on_a_terminal

FOLDER = "projects/vision-transformer"
ARGV = ["python", "train.py", "--config", "configs/llama/7b-long-context.yaml", "--lr", "3e-4"]
ARGV += ["--output-dir", "/scratch/runs/2026-12-01/llama-7b"]


@pytest.mark.parametrize("width", [80, 100])
def test_ps_and_reclaim_fit_the_screen_and_break_no_path(width):
    job = {"mib": 20480, "workers": 2, "cwd": FOLDER, "argv": ARGV}
    machine = scenario(processes=[{**job, "name": "job"}, {**job, "name": "leak", "killed": True}])
    terminal = f"NO_COLOR=1 {sys.executable} {HERE}/terminal.py {width} $DOCTOR"
    started, ps, watched, reclaim = shell(
        machine, f"{terminal} ps", f"COLUMNS={width} $DOCTOR ps", f"{terminal} reclaim"
    )
    for text in ps.partition("\nwarning")[0], watched.partition("\nwarning")[0], reclaim:
        assert max(map(len, text.splitlines())) <= width
        assert re.search(rf"^  Directory:\s+/\S+/{FOLDER}$", text, re.M)
        assert set(ARGV[:4]) <= set(text.split())
    row = rf"^GPU 0 +{started['job'][0]} \+2 workers +root +20 GiB +\d+ s +running job\n  Directory"
    assert re.search(row, ps, re.M)
    assert ARGV[-1] in ps.split()


def test_the_list_of_checks_fits_80_columns_and_loses_no_word():
    shown = on_a_terminal([DOCTOR, "checks"], env=environment(NO_COLOR="1"))
    assert max(map(len, shown.splitlines())) <= 80
    assert shown.split() == doctor("checks").stdout.split()


DISPLAY = """
import sys
from accel_doctor.cli import display
display._DELAY_S = float(sys.argv[1])
progress = display.Display()
progress.show(sys.argv[2:])
progress.clear()
print("rich" in sys.modules)
"""


def displayed(*lines, delay_s=0):
    argv = [sys.executable, "-c", DISPLAY, str(delay_s), *lines]
    return on_a_terminal(argv, columns=60, rows=10, env=environment(TERM="xterm", LANG="C.UTF-8"))


def test_brief_work_shows_nothing_and_does_not_import_rich():
    assert displayed("working", delay_s=3600) == "False\n"


def test_progress_shows_a_users_text_as_text():
    shown = displayed("[/bold] [red]a.pt :smile: \x1b]0;title\x07")
    assert r"[/bold] [red]a.pt :smile: \x1b]0;title\x07" in shown


def test_progress_keeps_within_the_screen_and_is_erased():
    shown = displayed(*(f"worker {number} {'#' * 90}" for number in range(30)))
    drawn, _, after = shown.rpartition("#")
    lines = re.sub(r"\x1b\[[?\d;]*\w", "", drawn).split("\n")
    assert len(lines) <= 10
    assert max(map(len, lines)) == 60
    assert after.count("\x1b[1A\x1b[2K") >= len(lines) - 1  # Go up one line, and erase it.
    assert "\x1b[?25h" in after  # Show the cursor again.
