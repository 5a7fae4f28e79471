"""The recipes of docs/clusters.md and docs/health.md, with the real launchers."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.e2e.launches import wait_until
from tests.e2e.rig import DOCTOR, ROOT, SIMULATE, doctor, execute, node, scenario

TOOLS = Path(sys.executable).parent
RECIPE = [DOCTOR, "run", "--quick", "--expect-devices", "8", "-o", "reports/{host}.json"]


@pytest.fixture
def on_node(tmp_path, env):
    """A command that runs the recipe on the simulated machine of its host. node2 lacks a GPU."""
    for name, count in ("node1", 8), ("node2", 7), ("node3", 8):
        (tmp_path / f"{name}.json").write_text(
            json.dumps(scenario(*["A100"] * count, runtime_shim=False))
        )
    recipe = shlex.join([*RECIPE, "--python", str(env.torch().python)])
    return f'cd {tmp_path} && exec {shlex.join(SIMULATE)} "$(hostname).json" -- {recipe}'


def odd_nodes(folder):
    reports = list(folder.glob("reports/*.json"))
    assert len(reports) == 3
    result = json.loads(doctor("compare", "--json", *reports).stdout)
    facts = {d["fact"]: d["values"][-1]["value"] for d in result["differences"]}
    assert facts == {"device count": 7, "devices visible": 7, "findings": "device.too-few"}
    return result["odd"]


@pytest.mark.cluster
def test_slurm(on_node, tmp_path):
    argv = ["srun", "--nodes=3", "--ntasks-per-node=1", "sh", "-c", on_node]
    result = subprocess.run(argv, capture_output=True, text=True, timeout=300)
    assert (result.returncode, odd_nodes(tmp_path)) == (1, ["node2.json"]), result.stderr


@pytest.mark.cluster
def test_clustershell(on_node, tmp_path):
    """Its `exec` worker stands in for ssh."""
    (tmp_path / "node.sh").write_text(f'hostname "$1" && {on_node}')
    command = f"unshare --uts sh {tmp_path}/node.sh %h"
    execute([TOOLS / "clush", "--worker=exec", "-w", "node[1-3]", command])
    assert odd_nodes(tmp_path) == ["node2.json"]


@pytest.mark.cluster
def test_torchrun(on_node, tmp_path):
    launch = [
        *(TOOLS / "torchrun", "--nnodes=3", "--nproc-per-node=1", "--node-rank=$SLURM_NODEID"),
        *("--master-addr=127.0.0.1", "--no-python", "sh", "node.sh"),
    ]
    (tmp_path / "node.sh").write_text(f"{on_node} --fail-on never")
    argv = ["srun", "--nodes=3", "sh", "-c", " ".join(map(str, launch))]
    result = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert (result.returncode, odd_nodes(tmp_path)) == (0, ["node2.json"]), result.stderr


def slurm(*argv):
    return subprocess.run(argv, capture_output=True, text=True, check=True, timeout=60).stdout


@pytest.fixture
def health_check(tmp_path):
    """The script of docs/health.md, on every node. node2 has ECC errors, and node3 a slow link."""
    sick = {"node1": {}, "node2": {3: {"ecc_uncorrected": 2}}, "node3": {5: {"nvlinks_down": 1}}}
    for name, readings in sick.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(node(8, readings)))
    on_its_machine = f'{shlex.join(SIMULATE)} "{tmp_path}/$(hostname).json" -- {DOCTOR} "$@"'
    configuration = Path(os.environ["SLURM_CONF"])
    documented = re.search(r"(?s)```sh\n(#!.*?)```", (ROOT / "docs/health.md").read_text())[1]
    paths = f"SLURM_CONF={configuration} HOME={Path.home()} PATH={tmp_path}:{os.environ['PATH']}:"
    scripts = {
        "accel-doctor": f"#!/bin/sh\n{on_its_machine}",
        "gpu-health": documented.replace("PATH=", paths) + f'touch "{tmp_path}/$(hostname).done"',
    }
    for name, text in scripts.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    before = configuration.read_text()
    slurm("scontrol", "update", "NodeName=node3", "State=DRAIN", "Reason=new disks")
    settings = f"HealthCheckProgram={tmp_path}/gpu-health\nHealthCheckInterval=10\n"
    configuration.write_text(before + settings)
    slurm("scontrol", "reconfigure")
    yield lambda: len(list(tmp_path.glob("*.done"))) == len(sick)
    configuration.write_text(before)
    (tmp_path / "accel-doctor").write_text("#!/bin/sh\n")
    slurm("scontrol", "reconfigure")
    wait_until(lambda: subprocess.run(["pgrep", "-f", tmp_path / "gpu-health"]).returncode)
    slurm("scontrol", "update", "NodeName=node[2-3]", "State=RESUME")


@pytest.mark.cluster
def test_the_health_check_drains_a_sick_node_with_its_reason(health_check):
    wait_until(health_check)
    assert slurm("sinfo", "-h", "-N", "-o", "%N %t %.44E").splitlines() == [
        f"node1 idle {'none':>44}",
        "node2 drain device.ecc: The memory of GPU 3 (NVIDIA A100",
        f"node3 drain {'new disks':>44}",
    ]


@pytest.mark.cluster
def test_node_exporter_serves_the_metrics(tmp_path):
    """The cluster's network namespace has only loopback."""
    doctor("run", "--hardware", "-o", tmp_path / "a.prom", on=node(2, {1: {"remap_failed": 1}}))
    options = ["--collector.disable-defaults", "--collector.textfile"]
    options += [f"--collector.textfile.directory={tmp_path}", "--web.listen-address=127.0.0.1:9100"]
    with subprocess.Popen(["prometheus-node-exporter", *options]) as exporter:
        try:
            wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", 9100)) == 0)
            served = build_opener(ProxyHandler({})).open("http://127.0.0.1:9100/metrics").read()
        finally:
            exporter.terminate()
    assert b'accel_doctor_finding{id="device.ecc",severity="error"} 1\n' in served
    assert b"node_textfile_scrape_error 0\n" in served
