import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accel_doctor.vendors.kunlunxin import read as read_xpu_smi
from tests.machines import DATA, Machine, child

LAYOUTS = {
    "table": (
        "5.0.21.30",
        [(0, "P800 OAM", 3072, 98304), (1, "P800 OAM", 0, 98304)],
        [(701, 1024), (702, 2048)],
    ),
    "legacy": ("4.0", [(0, "R200", 100, 16384)], [(701, 100)]),
    "numbers": (None, [(0, "P800 OAM", 3072, 98304), (1, "K200", 5, 8064)], []),
    "details": ("5.0.21.30", [(0, "P800 OAM", 3072, 98304), (1, "P800 OAM", 0, 98304)], []),
    "list": (None, [(0, "P800 OAM", None, None), (1, "P800 VF", None, None)], []),
}


def fixture(layout):
    return (DATA / f"xpu-smi/{layout}.txt").read_text()


def essentials(reading):
    devices = [(d.number, d.name, d.used_mib, d.total_mib) for d in reading.devices]
    return reading.driver_version, devices, [p[:2] for d in reading.devices for p in d.processes]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_layout(layout, newline):
    reading = read_xpu_smi(fixture(layout).replace("\n", newline))
    assert (reading.layout, essentials(reading)) == (layout, LAYOUTS[layout])


def test_a_table_cut_short_does_not_claim_that_no_process_runs():
    cut = fixture("table").partition("|    0  N/A  N/A        702")[0]
    assert [device.processes_complete for device in read_xpu_smi(cut).devices] == [False, False]


def test_515_58_is_not_taken_for_the_driver():
    report = Machine().kunlunxin(fixture("table").replace("5.0.21.30", "515.58")).diagnose()
    assert (report["driver_version"], report.problems) == (None, [])


def leaking_p800():
    return Machine().kunlunxin(fixture("table").replace("    0MiB / 98304", " 9000MiB / 98304"))


def test_orphans_on_cards_that_cannot_be_told_apart_prove_nothing():
    machine = leaking_p800().siblings(50, nodes=["/dev/xpu2"]).siblings(60, nodes=["/dev/xpu6"])
    assert machine.diagnose().problems == ["memory.unaccounted"]
    machine.stack["runs"]["details"] = child(output=fixture("details"))
    assert machine.diagnose().finding("memory.leaked")["pids"] == [50, 51]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.sampled_from(sorted(LAYOUTS)),
    st.integers(0, 1900),
    st.integers(0, 60),
    st.text('|0 /:\n"x²-', max_size=6),
)
def test_damaged_output_is_read_or_refused_but_never_raises(layout, start, length, insert):
    text = fixture(layout)
    reading = read_xpu_smi(text[:start] + insert + text[start + length :])
    assert reading is None or all(device.kind == "XPU" for device in reading.devices)
