"""Healthy machines that look broken, and faults whose usual fix is wrong."""

import copy
import re

import pytest

from accel_doctor.probes.nvidia import _worth_keeping
from tests.machines import Machine, child
from tests.rules.collected import CASES
from tests.support.setups import docker

M = Machine
FELL_OFF = "NVRM: Xid (PCI:0000:37:00): 79, pid=1, GPU has fallen off the bus."
NO_LIBCUDA = "ImportError: libcuda.so.1: cannot open shared object file: No such file or directory"


def in_slurm(machine):
    return machine.env(SLURM_JOB_ID="7").mask("0", 0)


def behind_a_cgroup():
    """The second card is on the bus, and hidden from the driver's list."""
    machine = M().nodes("nvidia1", accessible=False).cuda_sees(0).logged(FELL_OFF)
    machine.captures["nvml"]["values"]["system"]["count"] = 1
    return machine


def login_node():
    return M().without_gpu().set("host", scheduler="Slurm")


def off_path(machine, folder):
    return machine.set("libcuda", off_path=folder)


def stalled(status="timeout", detail="no answer in 14 s"):
    return M().replace(
        nvml=child(status, detail, "NVML", system={"asking": "init"}),
        libcuda=child(status, detail, "cuInit"),
    )


@pytest.mark.parametrize(
    "machine",
    [
        behind_a_cgroup(),
        in_slurm(behind_a_cgroup()),
        in_slurm(M()).gpu_fails(1, 15).logged(FELL_OFF),
        in_slurm(M()).gpu_fails(1, 4).logged(FELL_OFF),
        in_slurm(M()).gpu(1, done=False),
        in_slurm(M()).logged(FELL_OFF.replace(":37:", ":17:"), age_s=900_000),
        login_node().import_fails(NO_LIBCUDA),
        login_node().package("vllm", "0.20.0").extension_errors(vllm=NO_LIBCUDA),
        off_path(M(), "/run/opengl-driver/lib"),
        off_path(M(), "/run/opengl-driver/lib").imports(cuda_available=None),
        M().without_driver_libraries().imports(cuda_available=True),
        docker()
        .without_driver_libraries()
        .set("torch_libraries", finds_driver=True)
        .set("request", expect_devices=2),
        M().uses(9000, (60, 900), (1048576000, 0)).holder(60),  # nvidia-ml-py 12.535.77
    ],
)
def test_a_healthy_machine_is_quiet(machine):
    assert machine.diagnose().problems == []


def test_the_jobs_own_gpu_is_still_judged_under_slurm():
    report = M().env(SLURM_JOB_ID="7").mask("1", 1).gpu_fails(1, 15).diagnose()
    assert (report.problems, report.command()) == (["device.lost"], None)


@pytest.mark.parametrize(
    ("machine", "id_", "folder"),
    [
        (docker(), "container.no-device", "/usr/local/nvidia/lib64"),
        (M(), "driver.not-loaded", "/usr/lib64-nvidia"),
        (M(), "driver.not-loaded", "/run/opengl-driver/lib"),
    ],
)
def test_a_driver_off_the_path_gets_its_folder_added(machine, id_, folder):
    report = off_path(machine, folder).imports(cuda_available=False).diagnose()
    assert report.problems == [id_]
    assert report.command().startswith(f"export LD_LIBRARY_PATH={folder}")


def test_grace_is_no_jetson():
    grace = M().set("host", tegra=True, machine="aarch64").cpu_torch().diagnose()
    assert "download.pytorch.org" in grace.command()


@pytest.mark.parametrize(
    ("code", "action"),
    [*((code, "reset the GPU") for code in (46, 155, 156, 158)), (151, "restart the virtual")],
)
def test_the_action_for_an_xid(code, action):
    finding = M().logged(f"NVRM: Xid (PCI:0000:17:00): {code}, pid=1").diagnose()["findings"][0]
    assert finding["severity"] == "warning"
    assert finding["fixes"][0]["description"].startswith(action)


def test_a_fault_outlives_the_chatter_after_it():
    split = [
        "NVRM: The NVIDIA GPU 0000:17:00.0",
        "NVRM: (PCI ID: 10de:20b2) installed in this system has",
        "NVRM: fallen off the bus and is not responding to commands.",
    ]
    chatter = [f"NVRM: Xid (PCI:0000:37:00): 45, pid={n}, Ch {n}" for n in range(5000)]
    assert _worth_keeping([FELL_OFF, *split, *chatter]) == [FELL_OFF, *split, *chatter[-60:]]


def test_a_driver_that_may_be_slow_gets_time_and_persistence_mode():
    fixes = stalled().diagnose().finding("driver.unresponsive")["fixes"]
    assert [fix["command"] for fix in fixes[:2]] == [
        "accel-doctor run --timeout 120",
        "sudo nvidia-smi -pm 1",
    ]


@pytest.mark.parametrize(
    "machine",
    [
        stalled(detail="no answer in 108 s"),
        stalled("crashed", "killed by SIGSEGV"),
        stalled().logged(FELL_OFF),
    ],
)
def test_more_time_is_not_advised_for_a_driver_that_is_known_to_be_stuck(machine):
    assert "dmesg" in machine.diagnose().command("driver.unresponsive")


@pytest.mark.parametrize("system", [{}, {"wsl": True}, {"system": "windows"}])
def test_a_reboot_or_reset_comes_first_only_where_the_evidence_needs_it(system):
    drastic = set()
    for machine in (machine for firing, near in CASES.values() for machine in firing + near):
        if isinstance(machine, Machine):
            machine = copy.deepcopy(machine).set("host", **system)
        for finding in (f for f in machine.diagnose()["findings"] if f["fixes"]):
            first = finding["fixes"][0]["description"]
            if re.search(r"^(reboot|reset|restart Windows)|\breset th", first):
                drastic.add(finding["id"])
    with_no_other_card = {"device.ecc", "device.nvlink", "device.reset-required"}
    assert drastic - with_no_other_card == {"device.lost", "device.xid", "driver.version-mismatch"}
