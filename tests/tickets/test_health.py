"""`nvidia-smi -q` and its kin, in the forms in which people paste them."""

import html
import json
import re

import pytest

from tests.e2e.rig import doctor, report_of
from tests.machines import SHARED, judge
from tests.support.health import LAYOUTS, nvlink_status, query
from tests.tickets.pasted import smi, triage, triage_file

SAMPLES = [p for p in sorted(SHARED.glob("health-samples/*")) if ".expected" not in p.name]
FORMS = {
    "as it is": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "fenced": lambda text: f"Is this card all right?\n```\n{text}\n```\nThanks!",
    "quoted": lambda text: re.sub("(?m)^", "> ", text),
    "collapsed": lambda text: re.sub(r"(?m)^ ", "", re.sub(r"[ \t]+", " ", text)),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "HTML": lambda text: html.escape(text).replace("  ", "&nbsp; "),
    "pdsh": lambda text: re.sub("(?m)^", "node7: ", text),
    "timestamped": lambda text: re.sub("(?m)^", "2026-11-02T09:30:00Z ", text),
}
SICK = {
    "text": query({"DRAM Uncorrectable": 2}, count=8, on=5),
    "XML": query({"dram_uncorrectable": 2}, count=8, on=5, layout="query-v13.xml"),
}


def expected(path):
    return json.loads(path.with_suffix(".expected.json").read_text())["faults"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_a_published_sample_reads_as_labelled(path, form):
    assert triage(FORMS[form](path.read_text())).problems == expected(path)


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.stem)
def test_no_part_of_a_published_sample_raises_a_false_alarm(path):
    lines = path.read_text().splitlines()
    for cut in range(1, len(lines), max(len(lines) // 12, 1)):
        for part in lines[:cut], lines[cut:]:
            assert set(triage("\n".join(part)).problems) <= set(expected(path))


@pytest.mark.parametrize("path", sorted(LAYOUTS.iterdir()), ids=lambda path: path.name)
def test_every_healthy_layout_is_quiet_wherever_it_is_cut(path):
    lines = path.read_text().splitlines()
    for cut in range(len(lines)):
        assert triage("\n".join(lines[: cut + 1])).ids == triage("\n".join(lines[cut:])).ids == []


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("layout", SICK)
def test_the_sick_card_of_eight_is_named(layout, form):
    report = triage(FORMS[form](SICK[layout]))
    assert report.device_field("health") == ["ok"] * 5 + ["ecc-errors"] + ["ok"] * 2
    assert report.command() == "export CUDA_VISIBLE_DEVICES=0,1,2,3,4,6,7"
    assert report["devices"][5]["memory_total_mib"] == 143771
    assert (report["devices"][5]["utilization_percent"], report["devices"][5]["temperature_c"]) == (
        97,
        66,
    )


def test_xml_on_one_line_is_read():
    text = query({"dram_uncorrectable": 2}, layout="query-v13.xml")
    assert triage(re.sub(r"\s*\n\s*", " ", text)).problems == ["device.ecc"]


def block_of(text, bus):
    return re.search(rf"(?s)GPU 00000000:{bus}:.*?Processes", text)[0]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (SICK["text"].partition("GPU 00000000:77")[0], "GPU 5 "),
        (block_of(SICK["text"], 67), "the GPU at 0000:67:00.0"),
        ("Attached GPUs : 8\n" + block_of(SICK["text"], 67), "the GPU at 0000:67:00.0"),
        (
            f"Attached GPUs : 8\n{block_of(SICK['text'], 17)}\n[...]\n{block_of(SICK['text'], 67)}",
            "the GPU at 0000:67:00.0",
        ),
        (block_of(SICK["text"], 67).partition("ECC Errors")[2], "a GPU"),
        (
            smi(("H200", 1), ("H200", 1)).replace(":02:", ":67:") + block_of(SICK["text"], 67),
            "GPU 1 (NVIDIA H200)",
        ),
    ],
)
def test_a_cut_paste_gives_an_index_only_where_it_is_certain(text, name):
    assert f"of {name}" in triage(text).finding("device.ecc")["summary"]


@pytest.mark.parametrize("text", [*SICK.values(), nvlink_status(*[0] * 7, 1)], ids=len)
def test_a_listing_is_read_whole_inside_a_large_log(text, tmp_path):
    steps = "".join(f"step {n} loss 0.{n}\n" for n in range(60_000))
    (tmp_path / "job.log").write_text(f"{steps}{text}\n{steps}")
    assert triage_file(tmp_path / "job.log")["devices"] == triage(text)["devices"]


@pytest.mark.parametrize("layout", SICK)
def test_the_shared_report_keeps_the_verdict_and_no_serial(layout):
    result = doctor("triage", "--json", "-", input=SICK[layout])
    report = report_of(result)
    assert report["devices"] == triage(SICK[layout])["devices"]
    assert judge(report["captures"]).problems == ["device.ecc"]
    assert "1650000000017" not in result.stdout
