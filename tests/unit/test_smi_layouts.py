"""Each layout of each vendor's tool, on fixtures that were written here with made-up values.

The expected readings are model-labelled from the fixtures, not taken from the parsers' output.
test_xpu_smi.py has Kunlunxin's other layouts.
"""

import json

import pytest

from accel_doctor.cli.app import invoke
from accel_doctor.vendors import NAMES, vendor
from tests.machines import DATA
from tests.reports import Report

FOLDER = DATA / "smi"
MI210 = "AMD Instinct MI210"
# The driver; each device's number, name, used and total MiB; each process's device, pid and MiB.
EXPECTED = {
    "nvidia/346-short-title": ("346.72", [(0, "Tesla K40m", 777, 11519)], [(0, 1201, 720)]),
    "nvidia/418-two-lines": (
        "418.56",
        [(0, "GeForce RTX 208...", 9100, 10989), (1, "TITAN V", 12, 12036)],
        [(0, 811, 90), (0, 2202, 9000)],
    ),
    "nvidia/470-collapsed-and-wrapped": ("470.82.01", [(0, "NVIDIA RTX A4000", 1444, 16117)], []),
    "nvidia/512-wddm": ("512.15", [(0, "NVIDIA RTX A200...", 606, 6138)], [(0, 4404, None)]),
    "nvidia/525-three-lines-one-lost": (
        "525.60.13",
        [(0, "Tesla T4", 5005, 15360), (1, None, 3, 15360)],
        [(0, 3303, 5002)],
    ),
    "nvidia/535-mig": ("535.54.03", [(0, "NVIDIA A30", None, None)], [(0, 5505, 2500)]),
    "nvidia/555-wide-among-log-lines": ("556.12", [(0, "NVIDIA GeForce RTX 4080", 808, 16376)], []),
    "nvidia/610-kmd-version": ("610.11", [(0, "NVIDIA L4", 6060, 23034)], [(0, 6606, 6050)]),
    "nvidia/list": (None, [(0, "NVIDIA L40S", None, None), (1, "NVIDIA A30", None, None)], []),
    "amd/summary": (
        "6.14.3",
        [(0, MI210, 2600, 65520), (1, MI210, 11, 65520)],
        [(0, 7101, 2560), (1, 7101, 0)],
    ),
    "amd/summary-in-kernel-driver": (None, [(0, "AMD Radeon RX 7600", 515, 8176)], []),
    "amd/monitor": (None, [(0, None, 4200, 65520), (1, None, 14, 65520)], [(0, 7202, 4096)]),
    "amd/rocm-concise": (None, [(0, MI210, None, None), (1, MI210, None, None)], []),
    "amd/rocm-product": (None, [(0, "AMD Instinct MI100", None, None), (1, MI210, None, None)], []),
    "amd/rocm-json": (
        "6.8.5",
        [(0, "Radeon PRO W7800", 3072, 30720), (1, "Radeon PRO W7600", 20, 8192)],
        [],
    ),
    "intel/summary": (
        "00AA11BB22CC33DD44EE55F",
        [
            (0, "Intel(R) Arc(TM) B570", 4100, 10172),
            (1, "Intel(R) Arc(TM) A750 Graphics", 55, 8128),
        ],
        [(0, 8101, 4000)],
    ),
    "intel/discovery": (
        None,
        [
            (0, "Intel(R) Data Center GPU Flex 170", None, None),
            (1, "Intel(R) Data Center GPU Flex 140", None, None),
        ],
        [],
    ),
    "intel/discovery-detail": (
        "I915_24.1.11",
        [(1, "Intel(R) Data Center GPU Max 1100", None, 49136)],
        [],
    ),
    "intel/discovery-json": (None, [(0, "Intel(R) Data Center GPU Max 1550", None, None)], []),
    "intel/stats": (None, [(2, None, 3131, None)], []),
    "intel/ps": (None, [], [(0, 8202, 3072), (1, 8203, 10)]),
    "ascend/20-chips-of-one-card": ("20.1.0", [(0, "310", 3010, 8192), (1, "310", 2020, 8192)], []),
    "ascend/23-hbm-and-processes": (
        "23.0.6",
        [(2, "910B3", 33300, 65536), (3, "910B3", 3300, 65536)],
        [(2, 9101, 30000)],
    ),
    "ascend/24-device-column": ("24.1.rc2", [(0, "310B1", 1212, 11577)], []),
    "ascend/25-two-chips": (
        "25.0.1",
        [(6, "Ascend910", 3000, 65536), (7, "Ascend910", 15000, 65536)],
        [(7, 9202, 12000)],
    ),
    "kunlunxin/container-with-virtual-function": (
        "515.58",
        [(0, "P800 OAM", 640, 98304), (5, "P800 VF", 1300, 24576)],
        [],
    ),
    "kunlunxin/legacy-two-devices-on-a-card": (
        "4.0",
        [(0, "K200", 707, 8064), (1, "K200", 0, 8064)],
        [],
    ),
    "apple/sysctl": (None, [(0, "Apple M2 Pro", None, 16384)], []),
}
LOST = {"nvidia/525-three-lines-one-lost": [1], "ascend/23-hbm-and-processes": [3]}
ERRORS = sorted(f"none/{path.stem}" for path in FOLDER.glob("none/*.txt"))


def fixture(name):
    return (FOLDER / f"{name}.txt").read_text(encoding="utf-8")


def readings_of(text):
    return {name: found for name in NAMES if (found := vendor(name).read(text))}


def test_every_fixture_has_an_expected_reading_and_every_vendor_a_fixture():
    names = {f"{path.parent.name}/{path.stem}" for path in FOLDER.glob("*/*.txt")}
    assert names == {*EXPECTED, *ERRORS}
    assert {name.partition("/")[0] for name in EXPECTED} == set(NAMES)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_layout_is_read_by_its_vendor_alone(name):
    [(owner, reading)] = readings_of(fixture(name)).items()
    assert owner == name.partition("/")[0]
    devices = [(d.number, d.name, d.used_mib, d.total_mib) for d in reading.devices]
    rows = reading.rows or [(d.number, p) for d in reading.devices for p in d.processes]
    processes = [(number, process.pid, process.memory_mib) for number, process in rows]
    assert (reading.driver_version, devices, processes) == EXPECTED[name]
    assert [d.number for d in reading.devices if d.health == "lost"] == LOST.get(name, [])


@pytest.mark.parametrize("name", ERRORS)
def test_an_error_message_is_no_table(name):
    assert readings_of(fixture(name)) == {}


@pytest.mark.parametrize("name", [name for name in EXPECTED if EXPECTED[name][1]])
def test_a_layout_pasted_from_windows_into_a_ticket_gives_its_devices(name, tmp_path, capsys):
    ticket = f"Training stopped last night. The tool says:\n\n```\n{fixture(name)}```\n"
    (tmp_path / "ticket.txt").write_bytes(ticket.replace("\n", "\r\n").encode())
    assert invoke(["triage", "--json", "--fail-on", "never", str(tmp_path / "ticket.txt")]) == 0
    report = Report(json.loads(capsys.readouterr().out))
    fields = ("index", "name", "memory_used_mib", "memory_total_mib")
    assert [tuple(d[field] for field in fields) for d in report["devices"]] == EXPECTED[name][1]
    assert set(report.device_field("vendor")) == {name.partition("/")[0]}


def test_collect_env_lists_the_gpus_without_a_table(tmp_path, capsys):
    (tmp_path / "ticket.txt").write_text(
        "PyTorch version: 2.3.1+cu121\nGPU models and configuration:\n"
        "GPU 0: NVIDIA L40S\nGPU 1: Tesla T4\n\nNvidia driver version: 550.67\n"
    )
    assert invoke(["triage", "--json", str(tmp_path / "ticket.txt")]) == 0
    report = Report(json.loads(capsys.readouterr().out))
    assert report.device_field("name") == ["NVIDIA L40S", "Tesla T4"]
    assert report["driver_version"] == "550.67"
