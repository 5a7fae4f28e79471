"""Health readings through real pynvml, the gate, its metrics and `ps --watch`."""

import os
import re
import sys
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.e2e.rig import (
    DOCTOR,
    NO_GPU,
    diagnose,
    doctor,
    execute,
    fault,
    node,
    report_of,
)

SICK = [
    ("device.ecc", "error", {"ecc_uncorrected": 1}),
    ("device.ecc", "error", {"remap_failed": 1}),
    ("device.ecc", "error", {"sram_limit_exceeded": 1}),
    ("device.ecc", "error", {"unrepairable": 1}),
    ("device.ecc", "warning", {"retirement_pending": 0, "retired_pages": 63}),
    ("device.reset-required", "warning", {"remap_pending": 1}),
    ("device.reset-required", "warning", {"retirement_pending": 1}),
    ("device.reset-required", "warning", {"repair_pending": 1}),
    ("device.reset-required", "error", {"recovery_action": 1}),
    ("device.throttled", "warning", {"clock_events": 0x88, "clock_mhz": 210}),
    ("device.pcie-degraded", "warning", {"utilization": 99, "pcie_width": 8}),
    ("device.nvlink", "warning", {"nvlinks_down": 1}),
    ("driver.fabric-manager", "warning", {"fabric_state": 3, "fabric_mask": 0x9A}),
]
LOOKS_SICK = [
    {"ecc_corrected": 9000, "ecc_uncorrected_before": 3, "remapped_rows": 3},
    {"ecc": 0},
    {"clock_events_once": 0x48},
    {"clock_events": 4, "utilization": 100, "power_limit_w": 250},
    {"pcie_generation": 1, "pcie_width": 8},
    {"nvlinks_asleep": 12},
    {"fabric_state": 3},
]
# Each new call, with the readings under which it is made and the rule that then cannot pass.
THROTTLED, CAPPED = {"clock_events": 8, "clock_mhz": 200}, {"clock_events": 4}
CALLS = {
    "TotalEccErrors": ({}, "device.ecc"),
    "SramEccErrorStatus": ({"ecc_uncorrected_before": 1}, "device.ecc"),
    "RemappedRows": ({}, "device.reset-required"),
    "RepairStatus": ({}, "device.reset-required"),
    "UnrepairableMemoryFlag_v1": ({}, "device.ecc"),
    "RetiredPagesPendingStatus": ({"retirement_pending": 0}, "device.reset-required"),
    "FieldValues": ({}, "device.reset-required"),
    "UtilizationRates": ({}, "device.throttled"),
    "CurrPcieLinkWidth": ({}, "device.pcie-degraded"),
    "CurrPcieLinkGeneration": ({}, "device.pcie-degraded"),
    "MaxPcieLinkWidth": ({}, "device.pcie-degraded"),
    "MaxPcieLinkGeneration": ({}, "device.pcie-degraded"),
    "Temperature*": ({}, None),
    "NvLinkState": ({}, "device.nvlink"),
    "GpuFabricInfo*": ({}, "driver.fabric-manager"),
    "CurrentClocks*Reasons": ({}, "device.throttled"),
    "ClockInfo": (THROTTLED, "device.throttled"),
    "MaxClockInfo": (THROTTLED, "device.throttled"),
    "EnforcedPowerLimit": (CAPPED, None),
    "PowerManagementDefaultLimit": (CAPPED, None),
}


def gate(*arguments, on):
    return diagnose("--hardware", *arguments, on=on)


@pytest.mark.parametrize(("id_", "severity", "readings"), SICK, ids=str)
def test_a_sick_card_is_named_and_the_first_fix_leaves_it_out(id_, severity, readings):
    machine = node(4, {2: readings})
    report = gate(on=machine)
    assert [(f["id"], f["severity"]) for f in report["findings"]] == [(id_, severity)]
    assert "GPU 2 " in report.finding(id_)["summary"]
    assert [word == "ok" for word in report.device_field("health")] == [True, True, False, True]
    line = f'{report.command()} && "$0" run --hardware --json --expect-devices 3'
    assert report_of(execute(["sh", "-c", line, DOCTOR], on=machine)).problems == []


@pytest.mark.parametrize("readings", [{}, *LOOKS_SICK], ids=str)
def test_a_healthy_node_passes(readings):
    report = gate("--expect-devices", "4", "--expect-idle", on=node(4, {2: readings}))
    assert (report.problems, report.device_field("health")) == ([], ["ok"] * 4)
    assert report.outcome("device.ecc") == report.outcome("device.busy") == "passed"


@pytest.mark.parametrize("action", ["hang", "segv", 999])
@pytest.mark.parametrize("call", CALLS)
def test_any_health_call_may_fail_and_costs_only_its_own_card(call, action):
    readings, resting_on_it = CALLS[call]
    faults = [fault(f"nvmlDeviceGet{call}", action, gpu=1)]
    other = {"nvlinks_down": 1} if resting_on_it == "device.ecc" else {"remap_failed": 1}
    machine = node(3, {0: other, 1: readings}, faults=faults)
    leftovers = 'grep -ls "@accel-doctor[@]" /proc/[0-9]*/cmdline >&2'
    run = f'"$0" run --json --hardware --timeout 4; status=$?; {leftovers}; exit $status'
    result = execute(["sh", "-c", run, DOCTOR], on=machine)
    report = report_of(result)
    assert result.stderr == ""
    assert ("driver.unresponsive" in report.problems) == (action != 999)
    assert report.device_field("memory_total_mib") == [81920] * 3
    assert [word == "ok" for word in report.device_field("health")[::2]] == [False, True]
    assert not resting_on_it or report.outcome(resting_on_it) != "passed"


def test_an_older_driver_is_asked_by_the_older_names():
    newer = [fault("*ClocksEventReasons", 13), fault("*TemperatureV", 13)]
    report = gate(on=node(2, {1: {"clock_events": 0x80, "temperature": 51}}, faults=newer))
    assert "51 °C" in report.text("device.throttled")


def test_a_query_that_needs_root_is_undetermined():
    report = gate(on=node(2, faults=[fault("nvmlDeviceGetRemappedRows", 4)]))
    assert (report.problems, report.outcome("device.ecc")) == ([], "undetermined")


def test_the_gate_starts_no_python_and_is_judged_again_as_a_gate(env, tmp_path):
    env.write("mark.pth", f"import pathlib; pathlib.Path({str(tmp_path / 'started')!r}).touch()\n")
    report = gate("--python", env.python, "-o", tmp_path / "node.json", on=node(2))
    assert report.problems == [] and not (tmp_path / "started").exists()
    again = report_of(doctor("triage", "--json", tmp_path / "node.json"))
    assert again["checks"] == report["checks"]


def test_expect_idle_names_the_owner():
    machine = node(2, processes=[{"name": "job", "gpu": 1, "mib": 9000}])
    finding = gate("--expect-idle", on=machine).finding("device.busy")
    assert re.search(rf"GPU 1 .* pid {finding['pids'][0]} \(python\) of root", finding["summary"])
    assert gate(on=machine).problems == []


@pytest.mark.parametrize(
    ("readings", "start", "status"),
    [({}, "No problems found", 0), ({"ecc_uncorrected": 1}, "device.ecc: The memory of GPU 1 ", 1)],
)
def test_one_line_gives_the_cause(readings, start, status, tmp_path):
    options = ["--hardware", "--one-line", "--expect-devices", "2", "-o", tmp_path / "a.prom"]
    result = doctor("run", *options, on=node(2, {1: readings}))
    assert (result.returncode, result.stdout.count("\n")) == (status, 1)
    assert result.stdout.startswith(start)


@pytest.mark.parametrize(
    "arguments",
    [
        "run --hardware --deep",
        "run --hardware -- true",
        "run --expect-idle -- true",
        "run --one-line --json",
        "ps --watch --json",
        "ps --watch 0",
        "ps --watch -1",
    ],
)
def test_options_that_do_not_go_together_are_refused(arguments):
    result = doctor(*arguments.split())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)


def samples(path):
    families = text_string_to_metric_families(Path(path).read_text())
    found = [(s.name, tuple(s.labels.values()), s.value) for f in families for s in f.samples]
    values = {(name.removeprefix("accel_doctor_"), *labels): value for name, labels, value in found}
    assert len(values) == len(found)
    return values


def test_the_metrics_parse_and_follow_the_node(tmp_path):
    path = tmp_path / "accel.prom"
    machine = node(3, {1: {"ecc_uncorrected": 1}, 2: {"nvlinks_down": 1, "utilization": 57}})
    machine["gpus"][0]["name"] = 'A "quoted" \\ name'
    doctor("run", "--hardware", "--ignore", "device.nvlink", "-o", path, on=machine)
    values = samples(path)
    assert [key[1:] for key in values if key[0] == "finding"] == [("device.ecc", "error")]
    assert values["ignored_finding", "device.nvlink", "warning"] == 1
    assert values["device_healthy", "nvidia", "0", 'A "quoted" \\ name'] == 1
    assert values["device_healthy", "nvidia", "1", "NVIDIA A100-SXM4-80GB"] == 0
    assert values["device_utilization_ratio", "nvidia", "2"] == 0.57
    assert values["device_memory_total_bytes", "nvidia", "2"] == 80 << 30
    assert values["status",] == 2
    assert doctor("run", "--hardware", "-o", path, on=node(3)).returncode == 0
    assert samples(path)["status",] == 0 and os.listdir(tmp_path) == [path.name]


def test_a_machine_without_a_card_gives_metrics_too(tmp_path):
    doctor("ps", "-o", tmp_path / "a.prom", on=NO_GPU)
    assert samples(tmp_path / "a.prom")["finding", "device.none", "info"] == 1


def test_ps_shows_utilisation_and_temperature():
    result = doctor("ps", on=node(2, {1: {"utilization": 93, "temperature": 71}}))
    assert re.search(r"(?m)^GPU 1 .* 93% +71C$", result.stdout)


WATCH = """
import os, re, signal, subprocess, sys
watcher = subprocess.Popen([sys.argv[1], "ps", "--watch", *sys.argv[2:]], stdout=subprocess.PIPE)
lines = iter(watcher.stdout)
job = int(next(line for line in lines if b"running job" in line).split()[2])
os.kill(job, signal.SIGKILL)
next(line for line in lines if b"No process holds" in line)
watcher.stdout.close()
print(watcher.wait())
"""


@pytest.mark.parametrize("pause", [["0.1"], []])
def test_watch_sees_a_job_end_and_stops_with_its_reader(pause):
    machine = node(1, processes=[{"name": "job", "mib": 9000}])
    result = execute([sys.executable, "-c", WATCH, DOCTOR, *pause], on=machine)
    assert (result.stdout, result.stderr) == ("0\n", "")


def test_watch_does_not_ask_a_hung_driver_again():
    machine = node(1, faults=[fault("nvmlInit*", "hang")])
    result = doctor("ps", "--watch", "0.1", "--timeout", "1", on=machine)
    assert (result.returncode, result.stdout.count("error  driver.unresponsive")) == (1, 1)
