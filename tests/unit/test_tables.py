"""Tables on the terminal and in Markdown."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wcwidth import wcswidth

from accel_doctor.report import comparison, markdown
from accel_doctor.report.terminal import Screen
from tests.machines import Machine

PATH = "/opt/site/software/cuda/12.4.1/targets/x86_64-linux/lib/libcudart.so.12"


def markdown_of(columns, rows):
    report = Machine().diagnose()
    return markdown.render(
        {**report, "sections": [{"lines": [], "columns": columns, "rows": rows}]}
    )


@pytest.mark.parametrize("cell", ["570.10", "007", "1e3", "True", "nan"])
def test_a_cell_that_looks_like_a_number_stays_as_it_is(cell):
    assert Screen().table(["Driver"], [[cell]]) == ["Driver", cell]
    assert f"\n| {cell} |\n" in markdown_of(["Driver"], [[cell]])


def test_a_users_text_cannot_leave_its_cell():
    assert "\n| a\\|b\\\\nc | `@team` |\n" in markdown_of(["A", "B"], [["a|b\nc", "@team"]])
    assert Screen().table(["A"], [["a\n\x1b[2J"]]) == ["A", "a\\n\\x1b[2J"]


def test_chinese_is_aligned_and_wrapped_by_its_width():
    rows = [["张三丰", "训练 任务 已经 结束"], ["lin", "ok"]]
    assert Screen(width=20).table(["User", "Note"], rows) == [
        "User    Note",
        "张三丰  训练 任务",
        "        已经 结束",
        "lin     ok",
    ]


def test_columns_go_beneath_only_when_the_table_is_too_wide():
    table = ["PID", "Job", "Directory"], [["7", "-", "/srv/project/run"]], ["Job", "Directory"]
    assert Screen(width=26).table(*table) == ["PID  Job  Directory", "7    -    /srv/project/run"]
    assert Screen(width=25).table(*table) == ["PID", "7", "  Directory:", "    /srv/project/run"]
    assert Screen().table(*table) == Screen(width=26).table(*table)


def test_a_path_that_does_not_fit_goes_beneath_its_own_row():
    facts = {"a": {"driver": "570.10"}, "b": {"driver": "580.1", "LD_PRELOAD": PATH}}
    assert comparison.render(comparison.compare(facts), list(facts), Screen(width=80)) == (
        f"Fact        a       b\ndriver      570.10  580.1\nLD_PRELOAD  (none)\n  b: {PATH}\n"
    )


def test_a_path_gives_up_its_indent_to_fit():
    lines = Screen(width=len(PATH) + 1).table(["PID", "File"], [["7", PATH]])
    assert lines == ["PID  File", "7", "  File:", PATH]


def test_rows_may_be_longer_or_shorter_than_the_heading():
    assert Screen().table(["A", "B"], [["1"], ["1", "2", "3"]]) == ["A  B", "1", "1  2  3"]


CELLS = st.lists(st.text("ab/-显", min_size=2, max_size=16), max_size=6).map(" ".join)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(CELLS, min_size=3, max_size=3), min_size=1, max_size=4))
def test_any_table_fits_and_keeps_each_word_whole(rows):
    lines = Screen(width=80).table(["A", "B", "C"], rows)
    assert max(map(wcswidth, lines)) <= 80
    words = [word for line in lines[1:] for word in line.split() if not word.endswith(":")]
    assert sorted(words) == sorted(word for row in rows for cell in row for word in cell.split())
