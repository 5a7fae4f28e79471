"""Ctrl-C, SIGTERM and SIGHUP end the command, wherever they find it."""

import signal
import subprocess
import sys

import pytest

from tests.e2e.rig import DOCTOR, doctor, execute
from tests.processes import eventually, is_running

ENDINGS = [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGHUP, 129)]


def as_from_a_terminal():
    """A test that runs in the background or under nohup inherits these as ignored."""
    for number, _ in ENDINGS:
        signal.signal(number, signal.SIG_DFL)


@pytest.mark.parametrize(("number", "status"), [*ENDINGS, (signal.SIGKILL, -9)])
def test_an_interrupt_leaves_no_child(number, status, env, tmp_path):
    note = tmp_path / "pid"
    env.torch(
        code=f"import os, time; open({str(note)!r}, 'w').write(str(os.getpid())); time.sleep(600)"
    )
    process = subprocess.Popen(
        [DOCTOR, "run", "--python", env.python],
        stderr=subprocess.PIPE,
        preexec_fn=as_from_a_terminal,
    )
    child = int(eventually(lambda: note.exists() and note.read_text()))
    process.send_signal(number)
    assert (process.communicate()[1], process.returncode) == (b"", status)
    assert eventually(lambda: not is_running(child))


PLUGIN = """
import os, signal, weakref
from accel_doctor.api import Rule, check, parser
def interrupt(*_): signal.raise_signal(int(os.environ["SIGNAL"]))
class Thing: pass
rule = Rule("site.rule", "A rule", "", "", "", "")
"""
PLACES = {
    "a plugin that loads": "interrupt()",
    "a check": "@check(rule)\ndef look(): interrupt()",
    "a parser": "@parser()\ndef read() -> Thing: interrupt()\n"
    "@check(rule)\ndef look(thing: Thing): pass",
    # Python discards what is raised in these two, and every import ends with such a callback.
    "a weak reference's callback": "weakref.finalize(Thing(), interrupt); print('went on')",
    "one finalizer of two": "Thing.__del__ = interrupt; [Thing(), Thing()]; print('went on')",
}


def run_with_plugin(code, folder, number=0, start=as_from_a_terminal):
    (folder / "site_checks-1.dist-info").mkdir()
    entry_points = "[accel_doctor.checks]\nsite = site_checks\n"
    (folder / "site_checks-1.dist-info/entry_points.txt").write_text(entry_points)
    (folder / "site_checks.py").write_text(PLUGIN + code)
    env = {"PYTHONPATH": str(folder), "SIGNAL": str(int(number))}
    return doctor("run", "--quick", env=env, preexec_fn=start)


@pytest.mark.parametrize(("number", "status"), ENDINGS)
@pytest.mark.parametrize("place", PLACES)
def test_an_interrupt_is_never_lost(place, number, status, tmp_path):
    result = run_with_plugin(PLACES[place], tmp_path, number)
    assert (result.returncode, result.stdout, result.stderr) == (status, "", "")


IMPORTING = """
import signal, sys
def interrupt(*_): signal.raise_signal(signal.SIGINT)
class Field: __set_name__ = interrupt
class Finder:
    def find_spec(name, *_):
        if name == "accel_doctor.cli.app": {}
sys.meta_path.insert(0, Finder)
from accel_doctor.__main__ import main
main()
"""


# Before Python 3.12, what is raised in __set_name__ comes out as a RuntimeError.
@pytest.mark.parametrize("code", ["interrupt()", "type('Class', (), {'field': Field()})"])
def test_ctrl_c_while_the_command_line_loads_gives_no_traceback(code):
    result = execute([sys.executable, "-c", IMPORTING.format(code)], preexec_fn=as_from_a_terminal)
    assert (result.returncode, result.stdout, result.stderr) == (130, "", "")


def test_under_nohup_a_hangup_ends_nothing(tmp_path):
    result = run_with_plugin(
        "interrupt(); print('went on')",
        tmp_path,
        signal.SIGHUP,
        start=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN),
    )
    assert (result.stderr, "checks passed" in result.stdout) == ("went on\n", True)


def test_another_error_in_a_finalizer_is_shown_and_ends_nothing(tmp_path):
    result = run_with_plugin("Thing.__del__ = lambda _: 1 / 0; Thing()", tmp_path)
    assert ("ZeroDivisionError" in result.stderr, "checks passed" in result.stdout) == (True, True)
