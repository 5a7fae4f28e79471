import os
import stat
import subprocess

import pytest

from accel_doctor.api import SetEnv, command_line
from accel_doctor.engine.model import UsageError
from accel_doctor.report import markdown
from accel_doctor.report.files import write_atomically
from accel_doctor.report.terminal import Screen, render
from tests import findings_page
from tests.machines import Machine
from tests.support.setups import old_driver


def test_a_narrow_terminal_wraps_prose_but_never_a_command():
    report = old_driver().diagnose()
    lines = render(report, Screen(width=40)).splitlines()
    assert f"    {report.command()}" in lines
    assert "  This torch was built for CUDA 13.0," in lines


def test_only_verbose_lists_the_checks():
    report = Machine().diagnose()
    assert "driver.not-loaded" not in render(report, Screen())
    assert all(check["id"] in render(report, Screen(), verbose=True) for check in report["checks"])


def test_escape_codes_from_the_machine_never_reach_the_screen():
    report = Machine().gpu(0, name="\x1b]0;x\x07").import_fails("E: \x1b[2J\x9b").diagnose()
    assert not {"\x1b", "\x07", "\x9b"} & set(render(report, Screen()) + markdown.render(report))


def test_markdown_keeps_quoted_text_as_text():
    text = markdown.render(Machine().import_fails("E: @team <b>x</b> *y* ``` [a](b)").diagnose())
    assert "E: `@team` `<b>x</b>` \\*y\\* \\`\\`\\` \\[a\\](b)" in text
    assert "````\nE: @team" in text


@pytest.mark.parametrize("word", ["a b", "it's", "$(x)", "`x`", "中文", "a\nb", "\x1b[0m", "*", ""])
def test_a_shell_reads_back_exactly_what_was_meant(word):
    line = command_line([SetEnv("V", word), ["sh", "-c", 'printf "%s|%s" "$V" "$0"', word]])
    assert line.isprintable()
    assert subprocess.check_output(["bash", "-c", line]).decode() == f"{word}|{word}"


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "report.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(UsageError, match="No space"):
        write_atomically(str(path), "new")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("report.json", "old")]


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    write_atomically(str(tmp_path / "pipe"), "text")
    assert os.read(reader, 10) == b"text"
    assert stat.S_ISFIFO((tmp_path / "pipe").stat().st_mode)


def test_the_findings_page_is_current():
    assert findings_page.PATH.read_text() == findings_page.page(), "run `make docs`"
