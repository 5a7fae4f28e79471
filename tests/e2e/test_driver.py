"""Real pynvml and a real libcuda load, on the simulated machine."""

import sys

import pytest

from tests.e2e.rig import (
    DOCTOR,
    NO_GPU,
    OLD_DRIVER,
    compile_library,
    diagnose,
    doctor,
    execute,
    fault,
    node,
    report_of,
    scenario,
)

BROKEN = {
    "driver.not-loaded": scenario(**NO_GPU),
    "container.no-device": scenario(nodes=False, libraries=False),
    "driver.version-mismatch": scenario(
        kernel_driver="570.133.07", faults=[fault("nvmlInit*", 18), fault("cuInit", 803)]
    ),
    "driver.compat-library": scenario(faults=[fault("cuInit", 804)]),
    "driver.fabric-manager": scenario(faults=[fault("cuInit", 802)]),
    "driver.init-failed": scenario(faults=[fault("cuInit", 999)]),
    "device.permission": scenario(faults=[fault("nvmlInit*", 4), fault("cuInit", 100)]),
    "device.lost": scenario(faults=[fault("nvmlDevice*", 15, gpu=1)]),
    "device.xid": scenario(kernel_log=["NVRM: Xid (PCI:0000:17:00): 119, pid=9, name=x, GSP"]),
    "device.ecc": node(2, {1: {"remap_failed": 1}}),
    "torch.driver-too-old": scenario(**OLD_DRIVER),
    "torch.arch-unsupported": scenario("1080"),
}


@pytest.fixture
def python(env):
    return env.torch().python


@pytest.mark.parametrize("id_", BROKEN)
def test_a_broken_machine_gets_its_cause_and_nothing_else(id_, python):
    assert diagnose("--python", python, "--quick", on=BROKEN[id_]).problems == [id_]


@pytest.mark.parametrize(
    "machine",
    [
        scenario(),
        scenario("4090"),
        scenario(*["A100"] * 8),
        scenario("T4", "A100"),
        NO_GPU,
        scenario(faults=[fault("nvmlDeviceGetMemoryInfo*", 3), fault("nvml*Processes_v3", 13)]),
        scenario(faults=[fault("cuInit", "sleep:2")]),
    ],
)
def test_a_healthy_machine_is_quiet(machine, python):
    assert diagnose("--python", python, "--quick", on=machine).problems == []


def test_the_devices_are_reported_as_the_driver_lists_them(python):
    machine = scenario(processes=[{"name": "job", "gpu": 1, "mib": 20480, "foreign_pid": 3161}])
    machine["faults"] = [fault("nvml*Processes_v3", 13)]  # as on a driver before 510
    report = diagnose("--python", python, on=machine, env={"CUDA_VISIBLE_DEVICES": "1"})
    assert report["driver_version"] == "580.95.05"
    assert report.device_field("logical_index") == [None, 0]
    assert report.device_field("memory_used_mib") == [0, 20480]
    assert report.device_field("memory_total_mib") == [81920, 81920]
    assert report.device_field("processes") == [[], [{"pid": 3161, "memory_mib": 20480}]]


@pytest.mark.parametrize(
    ("action", "id_"),
    [(15, "device.lost"), ("hang", "driver.unresponsive"), ("segv", "driver.unresponsive")],
)
def test_one_bad_gpu_does_not_hide_the_others(action, id_, python):
    machine = scenario("A100", "A100", "A100", faults=[fault("nvmlDevice*", action, gpu=1)])
    report = diagnose("--python", python, "--timeout", "4", on=machine)
    assert report.problems == [id_]
    assert report.device_field("memory_total_mib") == [81920, None, 81920]
    assert report.outcome("torch.driver-too-old") == "passed"


NVML_CALLS = [
    "nvmlInit*",
    "nvmlSystemGetDriverVersion",
    "nvmlSystemGetCudaDriverVersion*",
    "nvmlDeviceGetCount*",
    *(
        f"nvmlDeviceGet{name}*"
        for name in (
            "HandleByIndex",
            "Name",
            "UUID",
            "PciInfo",
            "MinorNumber",
            "CudaComputeCapability",
            "ComputeMode",
            "MigMode",
            "MemoryInfo",
            "ComputeRunningProcesses",
            "GraphicsRunningProcesses",
            "MPSComputeRunningProcesses",
        )
    ),
]
CUDA_CALLS = [
    "cuInit",
    "cuDriverGetVersion",
    *(f"cuDeviceGet{name}" for name in ("", "Count", "Name", "PCIBusId", "Uuid*", "Attribute")),
]
MEMORY = ["memory.leaked", "memory.unaccounted", "memory.held-by-others"]
RESTING_ON = {
    **dict.fromkeys(
        ["nvmlInit*", "nvmlDeviceGetCount*", "nvmlDeviceGetHandleByIndex*"],
        ("device.lost", *MEMORY),
    ),
    "nvmlDeviceGetMemoryInfo*": MEMORY,
    "nvmlDeviceGetCudaComputeCapability*": ["torch.arch-unsupported"],
    **dict.fromkeys(["cuInit", "cuDeviceGet", "cuDeviceGetCount"], ("driver.init-failed",)),
}


@pytest.mark.parametrize("action", ["hang", "segv", 999])
@pytest.mark.parametrize("call", NVML_CALLS + CUDA_CALLS)
def test_any_driver_call_may_fail_and_leaves_a_report_and_no_child(call, action, python):
    leftovers = 'grep -ls "@accel-doctor[@]" /proc/[0-9]*/cmdline >&2'
    run = (
        f'"$0" run --json --quick --timeout 1.5 --python "$1"; status=$?; {leftovers}; exit $status'
    )
    result = execute(
        ["sh", "-c", run, DOCTOR, python], on=scenario("A100", faults=[fault(call, action)])
    )
    report = report_of(result)
    assert result.stderr == ""
    assert action == 999 or report.problems[0] == "driver.unresponsive"
    assert report.outcome("torch.missing") == "passed"
    assert "passed" not in [report.outcome(id_) for id_ in RESTING_ON.get(call, ())]


def paste_fix_and_run_again(report, python, **options):
    line = f'{report.command()} && "$0" run --json --python "$1"'
    return report_of(execute(["bash", "-c", line, DOCTOR, python], **options))


@pytest.mark.parametrize(
    ("folder", "code", "id_"),
    [
        ("lib64/stubs", 34, "driver.stub-library"),
        ("cuda-12.4/compat", 803, "driver.compat-library"),
    ],
)
def test_a_foreign_libcuda_is_named_and_its_fix_works(folder, code, id_, python, tmp_path):
    library = compile_library(
        tmp_path / folder / "libcuda.so.1", f"int cuInit(int f) {{ return {code}; }}"
    )
    options = {"on": scenario(), "env": {"LD_LIBRARY_PATH": f"/opt/none:{library.parent}/"}}
    report = diagnose("--python", python, **options)
    assert report.problems == [id_]
    assert str(library) in report.text(id_)
    assert paste_fix_and_run_again(report, python, **options).problems == []


@pytest.mark.parametrize(
    ("models", "mask", "id_", "before", "after"),
    [
        (["A100"] * 4, "0-3", "visibility.truncated", [0, None, None, None], [0, 1, 2, 3]),
        (["A100"] * 2, "1，0", "visibility.truncated", [None, 0], [1, 0]),
        (["A100"] * 2, "'1'", "visibility.hides-all", [None, None], [None, 0]),
        (["A100"] * 2, "0,1,0", "visibility.hides-all", [None, None], [0, 1]),
        (["T4", "A100"], "0", "visibility.order", [None, 0], [0, None]),
    ],
)
def test_a_bad_mask_is_observed_and_its_fix_works(models, mask, id_, before, after, python):
    options = {"on": scenario(*models), "env": {"CUDA_VISIBLE_DEVICES": mask}}
    report = diagnose("--python", python, **options)
    assert (report.problems, report.device_field("logical_index")) == ([id_], before)
    fixed = paste_fix_and_run_again(report, python, **options)
    assert (fixed.problems, fixed.device_field("logical_index")) == ([], after)


def test_expect_devices(python):
    assert diagnose("--python", python, "--expect-devices", "3", on=scenario()).problems == [
        "device.too-few"
    ]


def test_root_examines_another_users_process_with_that_users_rights():
    as_nobody = (
        "setpriv --reuid 65534 --regid 65534 --clear-groups env CUDA_VISIBLE_DEVICES=1 sleep 60"
    )
    ready = "until grep -q ^sleep /proc/$!/comm; do sleep 0.05; done"
    line = f'{as_nobody} & {ready}; "$0" run --json --quick --pid $! --ignore torch --ignore python'
    report = report_of(execute(["sh", "-c", line, DOCTOR], on=scenario(node_mode="600")))
    assert report.ids[0] == "device.permission"
    assert report.device_field("logical_index") == [None, 0]


def test_explain_shows_the_mask_item_by_item():
    text = doctor(
        "explain", "CUDA_VISIBLE_DEVICES", on=scenario(), env={"CUDA_VISIBLE_DEVICES": "1,7,0"}
    ).stdout
    rows = [" ".join(line.split()) for line in text.splitlines()]
    assert "'1' cuda:0 GPU 1 (NVIDIA A100-SXM4-80GB)" in rows
    assert "'7' dropped - there is no index 7: the indices here are 0 to 1" in rows
    assert "'0' dropped - it follows an item that ends the list" in rows


def test_explain_gives_a_worked_example_without_a_gpu():
    assert (
        "For example, 2,0,7,1 on four GPUs"
        in doctor("explain", "cuda_visible_devices", on=NO_GPU).stdout
    )


def test_explain_install_fits_the_gpu_before_the_driver(env):
    text = doctor("explain", "install", "--python", env.python, on=scenario("1080")).stdout
    release = "2.14.1" if sys.version_info >= (3, 10) else "2.8.0"
    assert f"torch=={release}+cu126 --index-url https://download.pytorch.org/whl/cu126" in text
    assert all(
        step in text
        for step in ("--timeout 600", "MIRROR_URL", f"torch-{release}+cu126-cp3", "--no-index")
    )


def with_driver_in(folder, script, *argv):
    """The driver's libraries are only in this folder, which is added to a view of /usr/local."""
    layer = "/dev/shm/layer"
    setup = (
        f"mkdir -p {layer}/{folder} && cp $(dirname $ACCEL_SIM_FILE)/lib/lib*.so.1 {layer}/{folder}"
        f" && mount -t overlay none -o lowerdir={layer}:/usr/local /usr/local"
    )
    argv = ["sh", "-c", f"{setup} && {script}", DOCTOR, "run", "--quick", "--json", *argv]
    return report_of(execute(argv, on=scenario(libraries=False)))


def test_the_fix_for_a_driver_off_the_path_works(python):
    before = with_driver_in("nvidia/lib64", '"$0" "$@"', "--python", python)
    assert (before.problems, len(before["devices"])) == (["container.no-device"], 2)
    after = with_driver_in("nvidia/lib64", f'{before.command()} && "$0" "$@"', "--python", python)
    assert after.problems == []


def test_a_driver_that_only_the_examined_python_finds(python, tmp_path):
    wrapper = tmp_path / "python"
    wrapper.write_text(f"#!/bin/sh\nLD_LIBRARY_PATH=/usr/local/store exec '{python}' \"$@\"\n")
    wrapper.chmod(0o755)
    report = with_driver_in("store", '"$0" "$@"', "--python", wrapper)
    assert (report.problems, report.device_field("logical_index")) == ([], [0, 1])


def test_a_driver_that_only_the_runpath_of_torch_names(env, python):
    compile_library(env.site / "torch/lib/libtorch_cuda.so", "", "-Wl,-rpath,/usr/local/store")
    assert with_driver_in("store", '"$0" "$@"', "--python", python).problems == []


def test_an_xid_is_not_forgotten_after_other_lines(python):
    log = ["NVRM: Xid (PCI:0000:17:00): 48, DBE", *(f"NVRM: assertion {n}" for n in range(90))]
    report = diagnose("--python", python, "--quick", on=scenario(kernel_log=log))
    assert report.problems == ["device.ecc", "device.xid"]
