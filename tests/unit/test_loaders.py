import os
from types import SimpleNamespace

import psutil
import pytest

from accel_doctor.probes import procfs
from accel_doctor.probes.loaders.limits import resource_limits
from tests.support.loaders import job, planned, running, watched

MIB = 1 << 20


def test_cgroup_v2_takes_every_limit_up_the_tree_and_keeps_shm(tmp_path, monkeypatch):
    files = {
        "slurm/memory.max": 1000 * MIB,
        "slurm/memory.current": 900 * MIB,
        "slurm/memory.stat": f"file {500 * MIB}\nshmem {200 * MIB}\nactive_file {100 * MIB}\n"
        f"inactive_file {200 * MIB}",
        "slurm/job/memory.max": "max",
        "slurm/job/memory.events": "oom 5\noom_kill 2",
        "slurm/job/cpu.max": "50000 100000",
    }
    (tmp_path / "slurm/job").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n")
    proc = {
        "cgroup": b"0::/pod/slurm/job\n",
        "mountinfo": f"30 20 0:26 /pod {tmp_path} rw shared:4 - cgroup2 cgroup2 rw\n".encode(),
    }
    host = SimpleNamespace(total=8000 * MIB, available=4000 * MIB)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: host)
    monkeypatch.setattr(procfs, "read", lambda _, name: proc[name])
    room = resource_limits(os.getpid())
    bounds = [(b["source"], b["limit_mib"], b["used_mib"]) for b in room["bounds"]]
    assert bounds == [("cgroup v2", 1000, 600), ("host", 8000, 4000)]
    assert (room["oom_kills"], room["cpus"]) == (2, 1)


def test_trainers_under_one_limit_split_its_room():
    report = running(job(used_mib=60000), job(used_mib=60000)).diagnose()
    sum_ = "4 now + (4000 MiB free - 9600 MiB reserve) / 2 trainers / 1500 MiB a worker = 2."
    assert sum_ in report.text("dataloader.memory-pressure")


def test_the_time_left_follows_from_the_rate():
    report = watched(lambda t: 500 + 100 * t).diagnose()
    assert "6000 MiB a minute, the limit is reached in 9 min" in report.text(report.ids[0])


@pytest.mark.parametrize(
    ("container", "first"),
    [
        (None, "sudo mount -o remount,size=2G /dev/shm"),
        ("apptainer", "sudo mount -o remount,size=2G /dev/shm"),
        ("docker", "docker run --shm-size=2g IMAGE"),
        ("podman", "podman run --shm-size=2g IMAGE"),
        ("kubernetes", "emptyDir: {medium: Memory, sizeLimit: 2Gi}"),
    ],
)
def test_the_shm_fix_suits_the_setting(container, first):
    fixes = (
        planned(4, 100, shm_mib=512)
        .set("host", container=container)
        .diagnose()["findings"][0]["fixes"]
    )
    assert first in (fixes[0]["command"] or fixes[0]["description"])
    assert fixes[-1]["description"] == "use num_workers=1"
