import pytest

from accel_doctor.cli.examine import load_registry
from tests.machines import Machine, child, judge, registry, skipped
from tests.rules.collected import CASES
from tests.support.setups import COMPAT, GRAPH, STUBS, docker


def named(value):
    return value if isinstance(value, str) else ""


def test_every_rule_has_a_case_and_a_near_miss():
    assert set(CASES) == set(registry().rules)
    assert all(firing and near_misses for firing, near_misses in CASES.values())


def test_rules_refer_only_to_rules_and_groups_that_exist():
    rules = registry().rules
    named = {name for r in rules.values() for name in (*r.explains, *r.symptom_of, *r.listed_after)}
    assert named <= {*rules, *(id_.partition(".")[0] for id_ in rules)}


@pytest.mark.parametrize("capture", Machine().captures)
def test_losing_any_one_capture_raises_no_alarm(capture):
    assert Machine().replace(**{capture: skipped("undetermined")}).diagnose().problems == []


def test_nothing_passes_when_nothing_could_be_seen():
    report = judge({})
    not_of_the_machine = "plugin.failed", "job.left-behind"
    of_the_machine = [check for check in report["checks"] if check["id"] not in not_of_the_machine]
    assert {check["outcome"] for check in of_the_machine} == {"undetermined"}


def test_an_unread_machine_is_not_said_to_have_no_accelerator():
    report = Machine().replace(nvidia_kernel=skipped("undetermined")).diagnose()
    assert report.outcome("device.none") == "undetermined"


def test_a_silent_driver_passes_no_check_that_needs_it():
    hung = Machine().replace(
        nvml=child("timeout", "no answer", "NVML", system={"asking": "init"}),
        libcuda=child("timeout", "no answer", "cuInit"),
    )
    report = hung.diagnose()
    needing = [
        "device.lost",
        "driver.fabric-manager",
        "visibility.hides-all",
        "torch.arch-unsupported",
    ]
    assert {report.outcome(id_) for id_ in needing} == {"undetermined"}


@pytest.mark.parametrize(
    ("machine", "command"),
    [
        (Machine().mask("0-1", 0), "export CUDA_VISIBLE_DEVICES=0,1"),
        (Machine().mask("1，0", 1), "export CUDA_VISIBLE_DEVICES=1,0"),
        (Machine().mask('"0,1"'), "export CUDA_VISIBLE_DEVICES=0,1"),
        (Machine().mask("1,1"), "export CUDA_VISIBLE_DEVICES=1"),
        (Machine().mask("cuda:1"), "export CUDA_VISIBLE_DEVICES=1"),
        (Machine().mask("5"), "unset CUDA_VISIBLE_DEVICES"),
        (Machine().mask("").env(SLURM_JOB_ID="7"), "srun --gres=gpu:1 --pty bash"),
        (Machine().mask("4,5").env(SLURM_JOB_ID="7"), None),
        (
            Machine().cuda_fails(34, f"{STUBS}/libcuda.so").on_loader_path(STUBS, "libcuda.so"),
            "export LD_LIBRARY_PATH=/opt/mpi/lib",
        ),
        (
            docker().set("host", is_root=True).cuda_fails(804, f"{COMPAT}/libcuda.so.590.1"),
            f"mv {COMPAT} {COMPAT}.disabled && ldconfig",
        ),
        (
            Machine().offers(GRAPH).imports(cudnn_runtime_version=[9, 1, 0], libraries=[GRAPH]),
            "export LD_LIBRARY_PATH=/opt/mpi/lib",
        ),
        (
            Machine().nodes(mode="660", group="video", allowed=False, accessible=False),
            "sudo usermod -aG video mei",
        ),
        (Machine().without_module().without_driver_libraries(), "sudo ubuntu-drivers install"),
        (Machine().without_module().nvml_fails(9).cuda_fails(100), "sudo modprobe nvidia"),
        (
            Machine().import_fails("libcublas.so.13: cannot open shared object file"),
            "/home/mei/venv/bin/python -m pip install 'cuda-toolkit[cublas]==13.0.3'",
        ),
    ],
    ids=named,
)
def test_the_first_fix(machine, command):
    assert machine.diagnose().command() == command


def test_an_ignored_finding_stays_but_decides_nothing():
    report = Machine().cpu_torch().mask("0-1", 0).diagnose(ignored={"torch.cpu-build"})
    assert report["status"] == "warning"
    assert [(f["id"], f["ignored"]) for f in report["findings"]] == [
        ("visibility.truncated", False),
        ("torch.cpu-build", True),
    ]


@pytest.mark.parametrize("command", ["run", "ps", "dataloader", "checkpoint"])
def test_a_command_loses_nothing_by_loading_only_its_modules(command):
    def parts(loaded):
        checks, views = loaded.parts_of(command)
        needs = [need for part in checks + views for need in part.needs]
        probes = loaded.probes_for(needs, deep=command == "run")
        return checks, views, probes

    assert parts(load_registry(command)) == parts(registry())
