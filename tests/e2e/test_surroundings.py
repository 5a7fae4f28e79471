"""Every command, as an ordinary user, in surroundings that break careless programs."""

import os
import pty
import shlex
import shutil
import struct
import sys

import pytest
import torch

from tests.e2e.rig import DOCTOR, NO_GPU, execute, scenario
from tests.e2e.shell import AS_NOBODY, report, shell
from tests.machines import DATA

HOLDER = {"name": "root's", "orphan": True, "listed": False}
SURROUNDINGS = {
    "plain": ("true", ""),
    "hidepid": ("mount -o remount,hidepid=2 /proc", ""),
    "hidepid=1": ("mount -o remount,hidepid=1 /proc", ""),
    "missing home": ("true", "HOME=/nonexistent"),
    "read-only home": ("mount -t tmpfs -o ro none /mnt", "HOME=/mnt"),
    "no variables": ("true", "-i"),
    "empty PATH": ("true", "PATH="),
    "LANG=C": ("true", "LANG=C LC_ALL=C PYTHONUTF8=0 PYTHONCOERCECLOCALE=0"),
    "deleted folder": ("mkdir /dev/shm/gone && cd /dev/shm/gone && rmdir /dev/shm/gone", ""),
}


@pytest.fixture
def files(tmp_path, env):
    folder = tmp_path / "我的 it's $HOME"
    folder.mkdir()
    torch.save({"module.w": torch.ones(2)}, folder / "模型.pt")
    (folder / "训练.py").write_text("import torch\ntorch.ones(1).to('cuda:5')  # 五\n", "utf-8")
    shutil.copy(DATA / "tickets/pytorch-43058.txt", folder / "工单.txt")
    return {"FILES": str(folder), "PYTHON": str(env.torch().folder)}


@pytest.mark.parametrize("name", SURROUNDINGS)
def test_each_command_reports_and_claims_no_more_than_it_saw(name, files):
    prepare, variables = SURROUNDINGS[name]
    commands = [
        'run --python "$PYTHON" --script "$FILES/训练.py"',
        "ps",
        'dataloader --dataset "$FILES"',
        'checkpoint "$FILES/模型.pt"',
        'triage "$FILES/工单.txt"',
    ]
    start = f'{AS_NOBODY} env {variables} "$DOCTOR"'
    lines = [f"{start} {words} {form}" for form in ("--json", "-v") for words in commands]
    machine = scenario(processes=[HOLDER])
    machine["gpus"][0]["used_mib"] = 9000
    _, _, *outputs = shell(machine, prepare, *lines, **files)
    run, ps, loaders, checkpoint, ticket = map(report, outputs[:5])
    assert (run.problems, len(run["devices"])) == (["visibility.invalid-ordinal"], 2)
    assert (ps.outcome("memory.leaked"), ps.ids) == ("undetermined", ["memory.unaccounted"])
    assert (loaders.problems, checkpoint.problems) == ([], ["checkpoint.key-prefix"])
    assert ticket.problems and all(outputs[5:])


def test_a_printed_command_works_whatever_its_path_holds(files):
    found = report(
        execute([DOCTOR, "checkpoint", "--json", "--no-redact", f"{files['FILES']}/模型.pt"]).stdout
    )
    command = next(fix["command"] for fix in found["findings"][0]["fixes"] if fix["command"])
    path = f"{os.path.dirname(DOCTOR)}:/usr/bin:/bin"
    assert execute(["bash", "-c", command], env={"PATH": path}).stderr == ""
    assert list(torch.load(shlex.split(command)[-1])) == ["w"]


def test_a_login_node_is_not_told_to_install_the_cpu_build(env, tmp_path):
    (tmp_path / "sbatch").touch(0o755)
    # Set inside the simulated machine, which covers the schedulers that it finds as it starts.
    argv = ["env", f"PATH={tmp_path}", DOCTOR, "run", "--json", "--python", env.python]
    found = report(execute(argv, on=NO_GPU).stdout)
    assert found.command("torch.missing").startswith("srun --gres=gpu:1 accel-doctor explain")


def test_a_full_disk_costs_the_file_but_not_the_diagnosis(files):
    fill = "mount -t tmpfs -o size=4k none /mnt && head -c 4096 /dev/zero > /mnt/full"
    run = '"$DOCTOR" run --quick --python "$PYTHON" -o /mnt/report.json 2>&1; echo "status $?"'
    _, _, said, left = shell(scenario(), fill, run, "ls -A /mnt", **files)
    assert "No problems found" in said and "No space left" in said and "status 2" in said
    assert left.split() == ["full"]


@pytest.mark.parametrize(
    "words", ["run --quick", "ps --json", "checks", "schema", "explain", "--help"]
)
@pytest.mark.parametrize("closing", ["| true", ">&-", "2>&-", "<&-"])
def test_a_closed_stream_gives_no_traceback(words, closing):
    result = execute(["sh", "-c", f'"$0" {words} {closing}', DOCTOR])
    assert (result.stderr, result.returncode in (0, 1)) == ("", True)
    assert result.stdout or closing in ("| true", ">&-")


@pytest.mark.skipif(sys.platform == "win32", reason="it needs a pseudo-terminal")
def test_forty_columns_wrap_the_prose_and_keep_the_command_whole(env):
    import fcntl
    import termios

    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 40, 0, 0))
    argv = [DOCTOR, "run", "--only", "torch.missing", "--python", env.python]
    execute(argv, on=NO_GPU, env={"NO_COLOR": "1"}, capture_output=False, stdout=theirs)
    lines = os.read(ours, 65536).decode().splitlines()
    wide = [line for line in lines if len(line) > 40 and str(env.folder.parent) not in line]
    assert wide == []
    assert any("pip install torch==" in line and "--index-url" in line for line in lines)
