"""What is read of real processes, above all where psutil alone would mislead."""

import json
import os
import signal
import subprocess
import sys
import venv

import psutil
import pytest

from accel_doctor.engine.target import choose_target
from accel_doctor.parsers.holders import process as parse_process
from accel_doctor.probes import processes, procfs
from accel_doctor.probes.loaders.records import member_record
from accel_doctor.probes.process_records import record, windows_record
from accel_doctor.probes.waits import may_wait_for_callers
from tests.machines import DATA

NOBODY = 65534


@pytest.fixture
def start():
    """Starts a Python that runs the code, says that it is ready, and waits."""
    children = []

    def started(code="", *arguments, **options):
        argv = [sys.executable, "-c", f"{code}\nprint(flush=True)\ninput()", *arguments]
        child = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **options)
        children.append(child)
        assert child.stdout.readline()
        return child

    yield started
    for child in children:
        child.kill()
        child.communicate()


def test_a_record_names_the_owner_the_command_and_the_job(start, tmp_path):
    child = start("", b"caf\xe9", cwd=tmp_path, env={**os.environ, "SLURM_JOB_ID": "77"})
    entry = record(procfs.stat(child.pid))
    assert (entry["uid"], entry["ancestors"][0]) == (os.getuid(), os.getpid())
    assert entry["private"]["cwd"] == str(tmp_path)
    assert entry["private"]["command"].endswith(" caf\ufffd")
    assert entry["job"].startswith("Slurm job ")


def test_a_listed_process_is_described_without_proc_files(start):
    child = start("", "train")
    seen = parse_process(windows_record(child.pid))
    assert (seen.uid, seen.ppid, seen.user) == (0, os.getpid(), psutil.Process().username())
    assert seen.command.endswith(" train")


def test_a_process_that_has_gone_gives_no_record_and_proves_nothing(start):
    child = start()
    seen = procfs.stat(child.pid)
    child.kill()
    child.wait()
    assert (record(seen), member_record(seen), windows_record(child.pid)) == (None, None, None)
    assert may_wait_for_callers(child.pid, True, frozenset())


def test_only_a_process_whose_every_thread_sleeps_is_idle(start):
    ticking = (
        "import threading, time\n"
        "def tick():\n"
        "    while True: time.sleep(0.05)\n"
        "threading.Thread(target=tick, daemon=True).start()"
    )
    asleep, busy, stopped = start(), start(ticking), start()
    stopped.send_signal(signal.SIGSTOP)
    os.waitpid(stopped.pid, os.WUNTRACED)
    while psutil.Process(asleep.pid).status() != psutil.STATUS_SLEEPING:
        os.sched_yield()
    assert processes.idle_among([asleep.pid, busy.pid, stopped.pid]) == {asleep.pid}


def test_a_process_that_is_closed_to_us_is_neither_idle_nor_empty(start, monkeypatch):
    def denied(process):
        raise psutil.AccessDenied(process.pid)

    child = start()
    for method in "threads", "memory_full_info", "num_fds":
        monkeypatch.setattr(psutil.Process, method, denied)
    assert processes.idle_among([child.pid]) == set()
    assert not {"pss_mib", "uss_mib", "open_files"} & set(member_record(procfs.stat(child.pid)))


def test_pages_that_a_fork_still_shares_are_not_its_own(start):
    child = start(
        "import os\ndata = b'x' * (100 << 20)\nif not os.fork(): os.read(0, 1); os._exit(0)"
    )
    entry = member_record(procfs.stat(child.pid))
    assert entry["uss_mib"] < 20 and 50 < entry["pss_mib"] < 80 and 90 < entry["shared_mib"] < 120


def test_pid_keeps_a_carriage_return_in_a_mask(start):
    child = start(env={**os.environ, "CUDA_VISIBLE_DEVICES": "0,1\r"})
    assert choose_target(pid=child.pid).env["CUDA_VISIBLE_DEVICES"] == "0,1\r"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start another user's process")
def test_pid_takes_no_owner_from_the_name_of_a_process(start):
    name = "open('/proc/self/comm', 'w').write('Uid:\\t0\\t0\\t0')"
    child = start(f"import os\n{name}\nos.setuid({NOBODY})")
    assert choose_target(sys.executable, child.pid).account.uid == NOBODY


def test_pid_finds_a_venv_with_a_blank_in_its_path(tmp_path):
    venv.create(tmp_path / "my env", symlinks=True)
    python = str(tmp_path / "my env/bin/python")
    with subprocess.Popen([python], stdin=subprocess.PIPE) as child:
        while not psutil.Process(child.pid).cmdline():
            os.sched_yield()
        assert choose_target(pid=child.pid).python == python


def test_triage_does_not_import_psutil():
    ticket = DATA / "tickets/pytorch-43058.txt"
    argv = [sys.executable, "-X", "importtime", "-m", "accel_doctor", "triage", "--json", ticket]
    result = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert json.loads(result.stdout)["captures"]["ticket"]
    assert "accel_doctor.cli" in result.stderr and "psutil" not in result.stderr
