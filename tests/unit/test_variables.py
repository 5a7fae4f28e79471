"""One table decides which variables a capture and a ticket keep."""

import json

import pytest

from accel_doctor.cli.app import invoke
from accel_doctor.facts.tickets import Ticket
from accel_doctor.knowledge.variables import is_known, is_per_job
from accel_doctor.parsers.tickets.system import variables_in
from accel_doctor.tickets.cleaning import without_unknown_variables
from tests.tickets.pasted import triage

SECRET, HOST, ADDRESS = "aubergine7", "kestrel12", "10.11.12.13"
KEPT = {
    "NCCL_IB_DISABLE": "1",
    "NCCL_SOCKET_IFNAME": "^docker0,lo",
    "GLOO_SOCKET_IFNAME": "eth0",
    "TORCH_NCCL_BLOCKING_WAIT": "1",
    "UCX_TLS": "rc,sm",
    "OMP_NUM_THREADS": "8",
    "MASTER_PORT": "29500",
    "RANK": "3",
    "WORLD_SIZE": "16",
}
REFUSED = ["NCCL_AUTH_TOKEN", "TORCH_HUB_APIKEY", "UCX_PASSWORD", "NVIDIA_API_KEY", "FRANK", "DOOR"]
HOSTS = {"MASTER_ADDR": f"{HOST}.lab", "NCCL_COMM_ID": "merlin3:4000", "NCCL_OOB": ADDRESS}
VARIABLES = {**KEPT, **HOSTS, **dict.fromkeys(REFUSED, SECRET)}


def assert_nothing_private_in(written):
    assert [word for word in (SECRET, HOST, "merlin3", ADDRESS) if word in written] == []


def test_a_live_report_keeps_the_settings_of_a_distributed_job(monkeypatch, capsys):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    invoke(["run", "--quick", "--json", "--only", "visibility"])
    written = capsys.readouterr().out
    captured = json.loads(written)["captures"]["environment"]["variables"]
    assert {name: captured[name] for name in KEPT} == KEPT
    assert set(HOSTS) <= set(captured) and not set(REFUSED) & set(captured)
    assert_nothing_private_in(written)


def test_a_ticket_keeps_the_settings_of_a_distributed_job(tmp_path, capsys):
    exports = [f"export {name}={value}" for name, value in VARIABLES.items()]
    (tmp_path / "ticket").write_text("\n".join([*exports, "CUDA error: invalid device ordinal"]))
    invoke(["triage", "--json", str(tmp_path / "ticket")])
    written = capsys.readouterr().out
    text = json.loads(written)["captures"]["ticket"]["text"]
    assert [name for name, value in KEPT.items() if f"{name}={value}" not in text] == []
    assert "MASTER_ADDR=<host-" in text
    assert_nothing_private_in(written)


@pytest.mark.parametrize("name", REFUSED)
def test_a_name_outside_the_table_loses_its_value(name):
    assert not is_known(name)
    assert (
        without_unknown_variables(f"{name}={SECRET} python a.py") == f"{name}=<dropped> python a.py"
    )


@pytest.mark.parametrize(
    "line",
    [
        *(f"pip install MMCV{sign}2.2.0" for sign in ("==", "===", ">=", "<=", "~=", "!=")),
        "pip install 'MMCV==2.*' JAX==0.4.30+cuda12",
        "conda install MMCV=2.2.0 CUDNN=8.9=cuda12_0",
        "assert NUM_GPUS==8",
        "if BACKEND=='nccl':",
    ],
)
def test_a_requirement_or_a_comparison_is_not_a_variable(line):
    assert without_unknown_variables(line) == line


@pytest.mark.parametrize("line", ["API_TOKEN==abc", "PIN=4815", f"SERVER={ADDRESS}", "PASS=1.5"])
def test_a_secret_that_resembles_a_requirement_is_dropped(line):
    assert without_unknown_variables(line) == line.partition("=")[0] + "=<dropped>"


@pytest.mark.parametrize(
    "line",
    [
        "For debugging consider passing CUDA_LAUNCH_BLOCKING=1.",
        "unhandled system error (run with NCCL_DEBUG=INFO for details)",
        "if RANK==0:",
    ],
)
def test_advice_and_comparisons_set_no_variable(line):
    assert variables_in(Ticket(line)) == {}


def test_only_the_launchers_variables_differ_between_healthy_jobs():
    assert all(map(is_per_job, ["RANK", "MASTER_ADDR", "TORCHELASTIC_RUN_ID", "SLURM_JOB_ID"]))
    assert not any(map(is_per_job, ["NCCL_IB_DISABLE", "CUDA_VISIBLE_DEVICES"]))


def test_a_ticket_keeps_a_pin_in_capitals():
    report = triage("MMCV==2.2.0 is installed, with HF_HOME=/srv/cache and NCCL_DEBUG=INFO")
    text = report["captures"]["ticket"]["text"]
    assert text == "MMCV==2.2.0 is installed, with HF_HOME=<dropped> and NCCL_DEBUG=INFO"
