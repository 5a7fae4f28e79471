"""Bytes become the text that was saved."""

import pytest

from accel_doctor.engine.inputs import decode
from accel_doctor.tickets.reading import read_input
from tests.machines import DATA, registry

ERROR = "RuntimeError: received 0 items of ancdata\n"
CHINESE = f"训练开始\n第一轮结束，显存不足，请检查驱动程序。\n{ERROR}任务已经结束"
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030"]


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("text", [ERROR, CHINESE, f"{ERROR}显存不足，请检查驱动程序。", ""])
def test_each_encoding(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_western_windows():
    text = f"Le modèle a échoué après la première époque.\n“CUDA\xa0error”\n{ERROR}"
    assert decode(text.encode("cp1252")) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "gb18030"])
def test_a_file_cut_in_its_last_character_loses_only_that(encoding):
    assert decode(CHINESE.encode(encoding)[:-1]) == CHINESE[:-1] + "\ufffd"


def test_a_file_cut_in_its_first_character_loses_only_that():
    assert decode(CHINESE.encode()[2:]) == "\ufffd" + CHINESE[1:]


@pytest.mark.parametrize("padding", ["", " "], ids=["one length", "one byte longer"])
def test_colour_codes_and_stray_bytes_do_not_turn_a_log_into_utf_16(padding):
    for path in (DATA / "tickets").glob("*.txt"):
        lines = path.read_text("utf-8").splitlines()
        text = "".join(f"\x1b[1;31m{line}\x1b[0m\n" for line in lines) + padding
        assert decode(text.encode()) == text
    assert ERROR in decode(f"{padding}start\n".encode() + b"\x81\xff\n" + ERROR.encode())


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("padding", range(3))
def test_a_log_that_is_read_in_blocks(encoding, padding, tmp_path):
    noise = "正在训练模型，损失继续下降。\n" * 30_000
    (tmp_path / "log").write_bytes((" " * padding + noise + CHINESE).encode(encoding))
    assert read_input(str(tmp_path / "log"), registry().signs).text.endswith(CHINESE)


def test_a_large_log_that_starts_as_ascii_is_read_as_utf_8(tmp_path):
    (tmp_path / "log").write_bytes(("step 1 loss 0.5\n" * 40_000 + CHINESE).encode())
    assert read_input(str(tmp_path / "log"), registry().signs).text.endswith(CHINESE)
