"""`ps` and `reclaim` on real processes, always inside the simulated machine's pid namespace."""

import json
import os
import re
import shutil
import subprocess

import pytest

from accel_doctor.cli.ending import end_processes
from accel_doctor.parsers.holders import process
from accel_doctor.probes import procfs
from accel_doctor.probes.process_records import record
from tests.e2e.rig import ROOT, fault, scenario
from tests.e2e.scene import SHAPES
from tests.e2e.shell import ALIVE, AS_NOBODY, numbers, report, shell

LEAKS = [name for name in SHAPES if name.startswith("killed")]
HEALTHY = [name for name in SHAPES if name not in (*LEAKS, "gloo-rank")]


def job(name, mib=1000, **fields):
    return {"name": name, "mib": mib, **fields}


def leak(name="leak", mib=30720, **fields):
    return job(name, mib, **{"killed": True, "workers": 1, **fields})


def detached(name="detached", mib=9000, **fields):
    return job(name, mib, orphan=True, listed=False, **fields)


def with_gap(**fields):
    machine = scenario(**fields)
    machine["gpus"][0]["used_mib"] = 9000
    return machine


@pytest.mark.parametrize("command", ["ps", "run --quick --ignore torch"])
def test_a_leak_is_exactly_the_workers_of_the_killed_job(command):
    jobs = [
        job("job", workers=2),
        job("nohup", orphan=True, workers=1),
        leak(workers=2),
        leak("other card", 0, gpu=1),
    ]
    started, text = shell(scenario(processes=jobs), f"$DOCTOR {command} --json")
    assert report(text).finding("memory.leaked")["pids"] == started["leak"][1:]
    assert report(text).text("memory.leaked").startswith("30 GiB on GPU 0 ")
    assert "memory.unaccounted" not in report(text).ids


@pytest.mark.parametrize(
    ("fields", "sign"),
    [
        ({"listed": False}, "the CUDA socket of pid"),
        ({"context": False, "workers": 2}, "2 siblings share"),
    ],
)
def test_one_sign_is_enough(fields, sign):
    started, text = shell(scenario(processes=[leak(**fields)]), "$DOCTOR ps --json")
    assert report(text).finding("memory.leaked")["pids"] == started["leak"][1:]
    assert sign in report(text).text("memory.leaked")


def test_a_leak_in_a_container_is_seen_from_outside():
    inside = "unshare --pid --fork --mount-proc sh -c '$SCENE killed daemon-with-cuda "
    inside += "trainer-with-detached-helpers; sleep 600' >/dev/scene &"
    _, text = shell(
        with_gap(),
        f"{inside} until [ -s /dev/scene ]; do sleep 0.1; done; sleep 1; $DOCTOR ps --json",
    )
    assert len(report(text).finding("memory.leaked")["pids"]) == 1
    assert "in their container, which has ended" in report(text).text("memory.leaked")


def test_the_workers_of_a_real_gloo_rank_are_a_leak():
    _, scene, text = shell(with_gap(), "$SCENE gloo-rank", "$DOCTOR ps --json")
    holders = report(text)["captures"]["holders"]["processes"]
    assert [holder["listens"] for holder in holders] == [True, True]
    assert report(text).finding("memory.leaked")["pids"] == json.loads(scene)["gloo-rank"]


def test_with_no_right_to_trace_only_a_named_worker_is_known_not_to_serve():
    shapes = "gloo-rank killed-rank-with-a-polling-worker polling-pool-server-whose-master-died"
    hide = "for call in /proc/*/task/*/syscall; do mount --bind /dev/null $call; done 2>/dev/null"
    _, scene, text = shell(with_gap(), f"$SCENE {shapes}", f"{hide}; $DOCTOR ps --json")
    assert report(text).finding("memory.leaked")["pids"] == json.loads(scene)["gloo-rank"]


@pytest.mark.parametrize(
    "jobs",
    [
        [job("nohup", orphan=True, workers=2)],
        [job("not listed in a container", listed=False, workers=2)],
        [job("host pid", foreign_pid=91234), detached("the same job", 0)],
        [job("host pid that is pid 1 here", foreign_pid=1)],
        [detached("monitor", argv=["nvidia-persistenced"], context=False)],
        [detached("with children", workers=2)],
    ],
    ids=lambda jobs: jobs[0]["name"],
)
def test_healthy_jobs_are_never_accused_or_ended(jobs):
    started, text, _, alive = shell(
        scenario(processes=jobs), "$DOCTOR ps --json", "$DOCTOR reclaim --yes --all-users", ALIVE
    )
    assert report(text).problems == []
    assert {pid for pids in started.values() for pid in pids} <= numbers(alive)


def test_among_real_processes_only_the_proven_leaks_are_ended():
    lines = [
        f"$SCENE {' '.join(HEALTHY + LEAKS)}",
        "$DOCTOR ps --json",
        "$DOCTOR ps",
        "$DOCTOR reclaim",
        ALIVE,
    ]
    _, scene, found, table, dry, before, said, after = shell(
        with_gap(), *lines, "$DOCTOR reclaim --yes --grace 1", ALIVE
    )
    pids = json.loads(scene)
    assert report(found).finding("memory.leaked")["pids"] == [
        p for name in LEAKS for p in pids[name]
    ]
    assert "\x1b" not in table + dry + said
    assert all(set(started) <= numbers(before) for started in pids.values())
    assert [name for name in pids if not set(pids[name]) <= numbers(after)] == LEAKS
    assert [name for name in pids if set(pids[name]) & numbers(after)] == HEALTHY
    assert f"pid {pids['killed-stubborn'][0]} outlived SIGTERM" in said
    assert "No device memory was freed." in said  # this gap belongs to a neighbour


def test_a_suspect_is_shown_with_a_command_that_ends_it_and_no_other():
    machine = scenario(processes=[detached(workers=2), detached("another", uid=1002)])
    paste = "eval \"$($DOCTOR ps | grep -m1 '^    .* reclaim --pid')\""
    started, found, dry, said, alive = shell(
        machine, "$DOCTOR ps --json", "$DOCTOR reclaim --yes --all-users", paste, ALIVE
    )
    first, another = started["detached"][0], started["another"][0]
    assert report(found).ids == ["memory.unaccounted"]
    assert f"Suspect: pid {first} " in report(found).text("memory.unaccounted")
    assert report(found).command().startswith("ps ")
    assert f"reclaim --pid {first} --yes\n" in dry
    assert f"reclaim --pid {another} --yes --all-users\n" in dry
    assert "9000 MiB freed" in said
    assert {*started["detached"], another} & numbers(alive) == {another}


def test_naming_a_pid_keeps_every_safeguard():
    jobs = [job("job", workers=1), detached(), detached("theirs", uid=1002), leak(gpu=1)]

    def pid(name):
        return f"$(echo $ACCEL_SIM_PIDS | sed 's/.*\"{name}\": ..pid.: //; s/,.*//')"

    attempts = [
        f"--pid {pid('job')} --yes",
        f"--pid $(({pid('job')} + 1)) --yes",
        f"--pid {pid('detached')} --pid 1 --yes",
        f"--pid {pid('theirs')} --yes",
        f"--pid {pid('detached')}",
    ]
    lines = [f"$DOCTOR reclaim {attempt} >/dev/null 2>&1; echo $?" for attempt in attempts]
    started, *statuses, alive = shell(scenario(processes=jobs), *lines, ALIVE)
    assert list(map(int, statuses)) == [2, 2, 2, 1, 0]
    everyone = {pid for pids in started.values() for pid in pids}
    assert everyone - numbers(alive) == {started["leak"][0]}  # it was killed from the start


def test_even_root_ends_only_its_own_leaks_unless_told():
    machine = scenario(
        processes=[
            leak("mine", 8192),
            leak("theirs", gpu=1, uid=1002, ignore_sigterm=True),
        ]
    )
    reclaim = "$DOCTOR reclaim --yes --grace 1"
    started, own, between, others, after = shell(
        machine, reclaim, ALIVE, f"{reclaim} --all-users", ALIVE
    )
    everyone = {*started["mine"], *started["theirs"]}
    assert (everyone & numbers(between), everyone & numbers(after)) == (
        set(started["theirs"][1:]),
        set(),
    )
    assert ("8192 MiB freed" in own, "30720 MiB freed" in others) == (True, True)


def test_the_printed_fix_frees_the_memory():
    paste = "eval \"$($DOCTOR ps | grep '^    .* reclaim')\""
    _, _, text = shell(scenario(processes=[leak(uid=1002)]), paste, "$DOCTOR ps --json")
    assert (report(text).ids, report(text).device_field("memory_used_mib")) == ([], [0, 0])


@pytest.mark.parametrize("call", ["nvmlInit*", "nvmlDeviceGetMemoryInfo*"])
def test_with_a_hung_driver_reclaim_says_that_it_could_not_look(call):
    machine = scenario(processes=[leak()], faults=[fault(call, "hang")])
    started, said, alive = shell(machine, "$DOCTOR reclaim --yes --timeout 2", ALIVE)
    assert ("Could not look" in said, "Nothing is proven" in said) == (True, False)
    assert set(started["leak"][1:]) <= numbers(alive)


@pytest.mark.skipif(not shutil.which("lsof"), reason="lsof is not installed")
def test_the_holders_are_those_that_lsof_finds():
    machine = scenario(processes=[job("job", workers=3), leak(gpu=1, uid=1002)])
    lines = ["$SCENE killed-mapped-only nohup", "$DOCTOR ps --json", "lsof -w -t /dev/nvidia*"]
    _, _, text, lsof = shell(machine, *lines)
    held = {
        entry["pid"] for entry in report(text)["captures"]["holders"]["processes"] if entry["nodes"]
    }
    assert held == numbers(lsof)
    assert len(held) == 7


def test_without_root_an_empty_scan_is_no_evidence():
    _, text = shell(
        scenario(processes=[leak(uid=1002, listed=False)]), f"{AS_NOBODY} $DOCTOR ps --json"
    )
    assert (report(text).ids, report(text).outcome("memory.leaked")) == (
        ["memory.unaccounted"],
        "undetermined",
    )
    assert re.search(
        r"\d+ processes could not be inspected", report(text).text("memory.unaccounted")
    )


@pytest.mark.parametrize("blind", ["denied", "no /proc"])
def test_lsof_is_asked_where_proc_cannot_tell(blind, tmp_path):
    lsof = tmp_path / "lsof"
    lsof.write_text("#!/bin/sh\nprintf 'p%s\\ncpython\\nu1002\\nn/dev/nvidia0\\n' $HOLDER\n")
    lsof.chmod(0o4755)
    how = AS_NOBODY if blind == "denied" else "mount -t tmpfs none /proc &&"
    # pytest's own folder is closed to other users.
    setup = f"cp -p {lsof} /dev/shm; export HOLDER=$(pgrep -n -u 1002) PATH=/dev/shm:$PATH"
    machine = scenario(processes=[job("job", uid=1002, listed=False)], shm_mib=1)
    started, text = shell(machine, f"{setup}; {how} $DOCTOR ps --json")
    seen = report(text)["captures"]["holders"]["processes"]
    assert [(entry["pid"], entry["nodes"]) for entry in seen] == [
        (started["job"][0], ["/dev/nvidia0"])
    ]


def test_the_table_folds_workers_and_only_the_terminal_gets_arguments():
    argv = ["python", "train.py", "--name=aubergine", "\x1b[31m"]
    machine = scenario(processes=[job("job", 20480, workers=2, uid=1001, cwd="lin/fig", argv=argv)])
    started, table, *shared = shell(
        machine, "$DOCTOR ps", "$DOCTOR ps --json", "$DOCTOR ps --markdown"
    )
    row = rf"GPU 0 +{started['job'][0]} \+2 workers .* 20 GiB .* running job .*lin/fig "
    assert re.search(row + r".*--name=aubergine \\x1b", table)
    assert not re.search("aubergine|train.py|lin/fig", "".join(shared))


def test_a_full_card_names_its_owner_and_the_fix_picks_a_free_one():
    machine = scenario(processes=[job("job", 80000, uid=65534)])
    _, text, moved = shell(
        machine, "$DOCTOR ps --json --no-redact", "CUDA_VISIBLE_DEVICES=1 $DOCTOR ps --json"
    )
    assert "nobody's job" in report(text).text("memory.held-by-others")
    assert (report(text).command(), report(moved).ids) == ("export CUDA_VISIBLE_DEVICES=1", [])


def test_processes_that_come_and_go_cause_no_error():
    churn = "(while :; do cat /dev/null </dev/nvidia0; done) >/dev/null 2>&1 & $DOCTOR ps --json"
    assert report(shell(with_gap(), churn)[1]).problems == []


def test_kunlunxin_finds_and_frees_a_leak_on_a_node_with_another_number():
    machine = json.loads((ROOT / "tests/sim/scenarios/kunlunxin-p800.json").read_text())
    started, text, said = shell(machine, "$DOCTOR ps --json", "$DOCTOR reclaim --yes --all-users")
    assert (report(text)["driver_version"], report(text).device_field("vendor")) == (
        "5.0.21.21",
        ["kunlunxin"],
    )
    assert report(text).finding("memory.leaked")["pids"] == started["leak"][1:]
    assert "XPU 0 (P800 OAM): 8192 MiB freed" in said


@pytest.fixture
def sleeper():
    child = subprocess.Popen(["sleep", "600"])
    yield child, process(record(procfs.stat(child.pid)))
    child.kill()
    child.wait()


def test_a_reused_pid_is_never_signalled(sleeper):
    child, seen = sleeper
    assert end_processes([seen._replace(started=seen.started - 1)], 0.1) == {child.pid: "gone"}
    assert child.poll() is None


def test_a_process_that_survives_sigkill_is_reported(sleeper, monkeypatch):
    # Nothing outside a wedged driver survives SIGKILL, so here the signals are lost instead.
    child, seen = sleeper
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    with monkeypatch.context() as patch:
        patch.setattr(os, "kill", lambda *_: None)
        assert end_processes([seen], 0.1) == {child.pid: "unkillable"}
    assert end_processes([seen], 30) == {child.pid: "terminated"}
