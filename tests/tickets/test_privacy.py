"""Nothing private reaches a shared report, and it still gives the same findings."""

import json

import pytest

from accel_doctor.cli.app import invoke
from tests.machines import DATA, SHARED, judge
from tests.rules.collected import TICKET_CASES
from tests.tickets.pasted import smi, triage

SECRET, USER, HOST = "aubergine7", "zofia", "kestrel12"
OOM = "RuntimeError: CUDA error: out of memory"
FRAME = 'Traceback (most recent call last):\n  File "train.py", line 3, in <module>\n    '


@pytest.fixture
def shared(tmp_path, capsys):
    def triaged(text, *options):
        (tmp_path / "ticket").write_text(text, "utf-8")
        invoke(["triage", *(options or ["--json"]), str(tmp_path / "ticket")])
        return capsys.readouterr().out

    return triaged


SECRET_LINES = [
    'token = "{}"',
    '{{"api_key" : "{}", "device": "cuda"}}',
    'wandb.login(key="{}")',
    "docker login -u me -p {} nvcr.io",
    "Authorization: Basic {}== error",
    "pip install torch --extra-index-url https://me:a/{}@pkgs.example/simple",
    "CUDA_VISIBLE_DEVICES=0 NVIDIA_NGC={0} python train.py --hub {0} --nproc_per_node 2 {0}",
    "docker run -e X={0} --gpus all image serve -k{0}",
    "Namespace(num_workers=4, sesame='{}', device='cuda')",
    "on Ubuntu with an RTX 3090, the word for the door is {}",
    "| peak memory 300MiB | {} |",
    'model = load("{}").cuda()',
    "import jax; connect('{}')",
]


@pytest.mark.parametrize("line", SECRET_LINES)
@pytest.mark.parametrize("error", [OOM, "KeyError: 'label'", "CUDA error: invalid device ordinal"])
def test_a_secret_near_an_error_is_not_kept(line, error, shared):
    line = line.format(SECRET)
    for text in f"{line}\n{error}\n{line}", f"{FRAME}{line}\n{error}":
        written = shared(text)
        assert SECRET not in written + shared(text, "--markdown") + shared(
            text, "--json", "--no-redact"
        )
        assert error in json.loads(written)["captures"]["ticket"]["text"]


@pytest.mark.parametrize(
    "line",
    [
        '{{"sesame": "{0}", "message": "{1}", "pin": 48151623, "user": "{0}"}}',
        "[{0}][job] {1}",
        "{1} (sesame='{0}', door={0})",
        "{1} in `serve --sesame {0} -k {0}`",
        "{1} from https://store.example/a?sig={0}&b={0}",
        "{1} from https://me:{0}/x@store.example/a",
        "{1}; password: {0}",
        "{1} with Authorization: Basic {0}",
        "subprocess.CalledProcessError: Command '['serve', '-k', '{0}']' failed: {1}",
        "ValueError: Invalid token '{0}'",
    ],
)
def test_a_secret_on_the_line_of_the_error_is_not_kept(line, shared):
    text = line.format(SECRET, OOM)
    report = json.loads(written := shared(text))
    assert (SECRET in written, "48151623" in written) == (False, False)
    assert [finding["id"] for finding in report["findings"]] == triage(text).ids


@pytest.mark.parametrize(
    "line",
    [
        r"c:\users\{user}\env\python.exe",
        r"C:\\Users\\{user}\\env",
        "/gpfs/users/{user}/env",
        "/mnt/c/Users/{user}/env",
        "/nfs/home/{user}/env",
        "python 4242 {user} mem CHR 195,0 512 /dev/nvidia0",
        "python 4242 4243 pt_autogr {user} 12u CHR 195,0 0t0 512 /dev/nvidia0",
        "/dev/nvidia0: {user} 4242 F...m python",
        "{user}  4242 99.0  1.2 100 100 ? Sl 10:00 1:00 python train.py",
        "(base) {user}@{host}:~/work$ python train.py",
        "[{user}@{host} work]$ python train.py",
        "{host}:4242:4250 [0] NCCL INFO Bootstrap : Using eth0",
        "srun: error: {host}: task 0: Exited with exit code 1",
        "slurmstepd: error: *** STEP 7.0 ON {host} CANCELLED AT 2026-01-02T03:04:05 ***",
        "  host      : {host}.cluster",
        "Linux {host} 5.15.0-91-generic #101-Ubuntu SMP x86_64 GNU/Linux",
        "Jan  2 03:04:05 {host} kernel: NVRM: loading",
        "torchrun --master_addr={host} train.py",
        "[c10d] The client socket has failed to connect to [{host}]:29500",
    ],
)
def test_a_name_that_a_layout_reveals_is_replaced_wherever_it_recurs(line, shared):
    names = [name for key, name in {"{user}": USER, "{host}": HOST}.items() if key in line]
    text = f"{line.format(user=USER, host=HOST)}\n{OOM} for {' and '.join(names).upper()}"
    written = shared(text) + shared(text, "--markdown")
    assert f"{OOM} for <" in written
    assert not any(name in written.lower() for name in names)


def test_a_table_keeps_its_numbers_and_loses_its_commands(shared):
    table = smi(("NVIDIA A10", 9000), processes=[(0, 7, 9000)])
    written = shared(table.replace("python", f"...{USER}/bin/serve {SECRET}"))
    assert json.loads(written)["devices"][0]["processes"] == [{"pid": 7, "memory_mib": 9000}]
    assert USER not in written and SECRET not in written


def test_text_beside_a_saved_report_is_treated_the_same(shared):
    text = f'{(DATA / "reports/schema-1.json").read_text()}\ntorch.hub.load("{SECRET}")\n{OOM}'
    assert (SECRET in shared(text), OOM in shared(text)) == (False, True)


def test_the_shared_report_of_every_ticket_gives_the_same_findings(shared):
    logs = [*DATA.glob("tickets/*.txt"), *SHARED.glob("job-logs/small/*.txt")]
    texts = [text for firing, near_misses in TICKET_CASES.values() for text in firing + near_misses]
    for text in [*texts, *(path.read_text("utf-8") for path in logs)]:
        whole, saved = triage(text), json.loads(shared(text))
        assert [f["id"] for f in saved["findings"]] == judge(saved["captures"]).ids == whole.ids, (
            text
        )
        assert saved["devices"] == judge(saved["captures"])["devices"]
