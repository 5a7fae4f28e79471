"""What only a real NVIDIA GPU can show. The machine should be idle, with a CUDA build of torch.

Each test saves what it saw in `GPU_CAPTURES`, redacted, before it asserts anything.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

from accel_doctor.engine.limits import Limits
from accel_doctor.engine.resolver import Resolver
from accel_doctor.engine.runner import Runner
from accel_doctor.engine.target import Target
from accel_doctor.facts.devices import Device, Inventory
from accel_doctor.facts.masks import read_mask
from accel_doctor.probes.children import script
from accel_doctor.probes.identity import identity
from accel_doctor.probes.nvml_child import pynvml_folder
from accel_doctor.report.redact import redact
from tests.e2e.launches import Host, wait_until
from tests.e2e.rig import DOCTOR, ROOT, diagnose, doctor, execute, report_of
from tests.e2e.shell import HERE, report
from tests.machines import DATA, registry
from tests.tickets.pasted import triage

pytestmark = pytest.mark.gpu
PYTHON, MACHINE = sys.executable, dict(os.environ)
CAPTURES = Path(os.environ.get("GPU_CAPTURES", ROOT / "dist/gpu-captures"))
PROBES = HERE / "gpu_probes.py"
PRIVATE = ["unshare", "--pid", "--fork", "--mount-proc"]
CASES = json.loads((DATA / "visible_devices_cases.json").read_text())
LEAK = """
import os, signal, time, torch
held = torch.ones(1 << 28, device="cuda")
if not (fork := os.fork()):
    os.close(1), os.close(2)
    time.sleep(600)
    os._exit(0)
print(fork, flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
BUSY = """
import select, sys, torch
x = torch.rand(4096, 4096, device="cuda")
print("ready", flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    (x @ x).sum().item()
"""
TWO_RANKS = """
import datetime, os, sys, torch.distributed as dist
rank, wait = int(not os.fork()), datetime.timedelta(seconds=60)
dist.init_process_group("nccl", f"file://{sys.argv[1]}", rank=rank, world_size=2, timeout=wait)
dist.all_reduce(torch.ones(1, device="cuda:0"))
"""
FAILURES = {
    "out-of-memory": ("torch.empty(1 << 42, dtype=torch.uint8, device='cuda')", "memory."),
    "device-assert": (
        "torch.ones(2).cuda()[torch.tensor([9]).cuda()].item()",
        "code.device-assert",
    ),
    "two-ranks-on-one-gpu": (TWO_RANKS, "distributed.duplicate-device"),
}


def save(name, content):
    serials = re.findall(r"(?i)(?:serial(?: number)?|pdi)(?: +: |>)(\w{6,})", json.dumps(content))
    whole = {"captures": {"content": content, "serial": serials}}
    redacted = redact(whole, identity(Target("", "own", {})))["captures"]["content"]
    CAPTURES.mkdir(parents=True, exist_ok=True)
    (CAPTURES / f"{name}.json").write_text(json.dumps(redacted, indent=1))


def saved_report(name, *arguments):
    CAPTURES.mkdir(parents=True, exist_ok=True)
    output = ["--json", "-o", CAPTURES / f"{name}.json"]
    return report_of(doctor(*arguments, *output, env=MACHINE, timeout=900))


def reports(state):
    commands = {"run": ["run"], "deep": ["run", "--deep"], "ps": ["ps"]}
    return {name: saved_report(f"{name}-{state}", *words) for name, words in commands.items()}


@cache
def healthy():
    return diagnose("--python", PYTHON, env=MACHINE)


@pytest.fixture(autouse=True)
def real_gpu():
    if not shutil.which("nvidia-smi") or execute(["nvidia-smi", "-L"], env=MACHINE).returncode:
        pytest.skip("there is no NVIDIA GPU")


def test_an_idle_machine_is_quiet_and_computes():
    found = reports("idle")
    assert [report.problems for report in found.values()] == [[], [], []]
    assert found["run"].outcome("torch.cuda-unavailable") == "passed"
    assert found["deep"].outcome("torch.smoke-failed") == "passed"
    rates = found["deep"]["captures"]["smoke"]["runs"]["cuda:0"]["values"]
    assert rates["matmul_tflops"] > 1 and rates["copy_gb_s"] > 1


def test_a_busy_job_is_no_problem_and_is_left_alone():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([PYTHON, "-c", BUSY], **pipes) as job:
        assert job.stdout.readline() == b"ready\n"
        found = reports("busy")
        gate = saved_report("gate-busy", "run", "--hardware", "--expect-idle")
        assert job.poll() is None
    assert [report.problems for report in found.values()] == [[], [], []]
    assert gate.finding("device.busy")["pids"] == [job.pid]
    assert max(found["ps"].device_field("utilization_percent")) > 50


def test_the_gate_passes_and_reads_what_nvidia_smi_prints():
    count = str(len(healthy()["devices"]))
    gate = saved_report("gate", "run", "--hardware", "--expect-idle", "--expect-devices", count)
    assert gate.problems == []
    assert gate.outcome("device.throttled") == gate.outcome("device.pcie-degraded") == "passed"
    asked = steady_readings(gate)
    for options in ["-q"], ["-q", "-x"]:
        smi = execute(["nvidia-smi", *options], env=MACHINE).stdout
        links = execute(["nvidia-smi", "nvlink", "-s"], env=MACHINE).stdout
        assert steady_readings(triage(smi + links)) == asked


def steady_readings(report):
    """The readings of each GPU that do not change from one second to the next."""
    (inventory,) = Resolver(registry(), report["captures"].get).gather(Inventory)
    return [
        (
            r.memory.uncorrected,
            r.memory.remap_failed,
            r.pcie.max_width,
            r.pcie.max_generation,
            r.recovery_action or 0,
            r.fabric,
            r.nvlinks.up if r.nvlinks else (),
        )
        for r in (gpu.readings for gpu in inventory.devices)
    ]


@pytest.mark.parametrize("who", ["root", "user"])
def test_the_health_calls_of_nvml_answer(who):
    if who == "root" and os.geteuid():
        pytest.skip("this is not root")
    nobody = ["65534"] if who == "user" and not os.geteuid() else []
    calls = json.loads(execute([PYTHON, PROBES, "nvml", *nobody], env=MACHINE, check=True).stdout)
    account = {"user": 65534, "group": 65534, "extra_groups": []} if nobody else {}
    smi = {
        " ".join(options): execute(["nvidia-smi", *options], env=MACHINE, **account).stdout
        for options in (["-q"], ["-q", "-x"])
    }
    save(f"health-as-{who}", {"nvml": calls, "nvidia-smi": smi})
    assert len(calls) == len(healthy()["devices"])


@pytest.mark.parametrize("name", FAILURES)
def test_triage_knows_the_real_error(name, tmp_path):
    code, cause = FAILURES[name]
    result = execute([PYTHON, "-c", f"import torch\n{code}", tmp_path / "store"], env=MACHINE)
    save(name, {"status": result.returncode, "stderr": result.stderr})
    assert result.returncode
    assert any(id_.startswith(cause) for id_ in triage(result.stderr).problems)


@pytest.mark.parametrize(
    "case",
    [
        c
        for c in CASES["cases"]
        if c["value"] is not None and c["expected"] is not None and "MIG" not in c["value"]
    ],
    ids=lambda case: case["id"],
)
def test_the_predicted_mapping_is_the_drivers(case):
    gpus = [Device(d["index"], uuid=d["uuid"]) for d in healthy()["devices"]]
    value = case["value"]
    for made_up, real in zip(CASES["inventories"][case["inventory"]], gpus):
        value = value.replace(made_up["uuid"], real.uuid).replace(
            made_up["uuid"][:8], real.uuid[:8]
        )
    env = {**MACHINE, "CUDA_VISIBLE_DEVICES": value, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    asked = diagnose("--only", "visibility", env=env)["captures"]["libcuda"]["values"]
    save(f"mask-{case['id']}", {"mask": value, "libcuda": asked})
    predicted = [item.gpu.uuid for item in read_mask(value, gpus) if item.gpu]
    assert [device["uuid"] for device in asked.get("devices", [])] == predicted


def test_a_real_collective_gives_the_right_sum():
    report = saved_report("allreduce", "allreduce", "--python", PYTHON)
    assert report.problems == [] and report["captures"]["collective"]["backend"] == "nccl"


@pytest.fixture
def two_gpus():
    if len(healthy()["devices"]) < 2:
        pytest.skip("this needs two GPUs")


def test_nvml_tells_of_peer_to_peer(two_gpus):
    with Runner(Limits()) as runner:
        told = runner.run([PYTHON, "-c", script("peers"), pynvml_folder()], MACHINE)
    save("peers", told)
    assert told["values"].keys() >= {"nvlink", "claimed"}


def test_a_real_collective_names_an_absent_interface(two_gpus):
    env = {**MACHINE, "NCCL_SOCKET_IFNAME": "absent0"}
    report = report_of(doctor("allreduce", "--json", "--python", PYTHON, env=env))
    save("allreduce-no-interface", report)
    assert report.problems[:1] == ["distributed.interface"]


def test_the_rank_that_nccl_waits_for_is_named(two_gpus, tmp_path):
    host = Host(
        tmp_path, **{name: MACHINE[name] for name in MACHINE if name.startswith(("LD_", "CUDA"))}
    )
    launch = f"{PYTHON} -m torch.distributed.run --standalone --nproc-per-node=2 train.py"
    try:
        job = host.start(launch, BACKEND="nccl", FAULT="hang")
        wait_until((tmp_path / "faulted").exists)
        report = saved_report("ranks-under-nccl", "ranks", "--pid", job.process.pid)
    finally:
        host.close()
    assert "Rank 1 " in report.text("distributed.stuck-rank")


def test_a_real_leak_is_found():
    fork = int(execute([PYTHON, "-c", LEAK], env=MACHINE).stdout)
    try:
        seen = execute([PYTHON, PROBES, "fork", fork], env=MACHINE, check=True).stdout
        save("fork-outside", json.loads(seen))
        assert saved_report("ps-leak", "ps").finding("memory.leaked")["pids"] == [fork]
    finally:
        os.kill(fork, signal.SIGKILL)


def test_a_real_leak_is_reclaimed():
    """In a pid namespace of its own, so that `reclaim` can reach nothing else."""
    if subprocess.run([*PRIVATE, "true"], capture_output=True).returncode:
        pytest.skip("a private pid namespace needs root")
    steps = ['fork=$("$1" -c "$2"); sleep 2; "$1" "$3" fork $fork', '"$0" ps --json']
    script = "; echo @@; ".join([*steps, '"$0" reclaim --yes', '"$0" ps --json'])
    result = execute([*PRIVATE, "sh", "-c", script, DOCTOR, PYTHON, LEAK, PROBES], env=MACHINE)
    seen, before, reclaimed, after = result.stdout.split("@@\n")
    save("fork-inside", {**json.loads(seen), "ps": json.loads(before), "reclaim": reclaimed})
    assert len(report(before).finding("memory.leaked")["pids"]) == 1
    assert "MiB freed" in reclaimed and "memory.leaked" not in report(after).ids
