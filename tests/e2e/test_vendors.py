"""AMD, Intel and Ascend on the simulated machine."""

import re

import pytest

from tests.e2e.rig import NO_GPU, diagnose, doctor, fault, report_of, scenario
from tests.e2e.shell import ALIVE, AS_NOBODY, numbers, report, shell

CARDS = {
    "amd": ("AMD Radeon RX 7900 XTX", "744c", "6.16.6", "HIP_VISIBLE_DEVICES"),
    "intel": ("Intel(R) Arc(TM) B580", "e20b", "9FF4708B", "ZE_AFFINITY_MASK"),
    "ascend": ("910B2C", "d802", "23.0.3", "ASCEND_RT_VISIBLE_DEVICES"),
}
each_vendor = pytest.mark.parametrize("vendor", CARDS)


def machine(vendor, **fields):
    name, pci_device, driver, _ = CARDS[vendor]
    described = scenario(vendor=vendor, driver=driver, **fields)
    for gpu in described["gpus"]:
        gpu.update(name=name, pci_device=pci_device, reserved_mib=0)
    return described


def fitting(env, vendor):
    if vendor == "ascend":
        return env.torch("2.10.0+cpu", None).package("torch_npu", "2.10.0.post2").python
    version, field = ("2.10.0+rocm7.0", "hip") if vendor == "amd" else ("2.10.0+xpu", "xpu")
    env.torch(version, None).write(
        "torch/version.py", f"__version__ = {version!r}\n{field} = '7.0'\n"
    )
    return env.python


@each_vendor
def test_a_healthy_machine_is_quiet_and_hears_nothing_of_nvidia(vendor, env):
    job = {"name": "job", "gpu": 1, "mib": 9000}
    options = {"on": machine(vendor, processes=[job]), "env": {CARDS[vendor][3]: "1"}}
    python = fitting(env, vendor)
    found = diagnose("--python", python, **options)
    assert (found.ids, found["driver_version"]) == ([], CARDS[vendor][2])
    assert found.device_field("vendor") == [vendor] * 2
    assert found.device_field("logical_index") == [None, 0]
    assert found.device_field("memory_used_mib") == [0, 9000]
    assert not re.search("(?i)nvidia|nvcc", doctor("run", "--python", python, **options).stdout)


@pytest.mark.parametrize(
    ("vendor", "cure"), [("amd", "whl/rocm"), ("intel", "whl/xpu"), ("ascend", "torch-npu")]
)
def test_a_cuda_build_is_the_wrong_one(vendor, cure, env):
    found = diagnose("--python", env.torch("2.10.0+cu128", "12.8").python, on=machine(vendor))
    assert found.problems == ["torch.wrong-vendor"]
    assert cure in found.command()


@each_vendor
@pytest.mark.parametrize(
    ("fields", "id_"),
    [
        (NO_GPU, "driver.not-loaded"),
        ({"nodes": False, "libraries": False}, "container.no-device"),
        ({"faults": [fault("nvmlInit*", "hang")]}, "driver.unresponsive"),
    ],
)
def test_a_broken_machine(vendor, fields, id_, env):
    on = machine(vendor, **fields)
    assert diagnose("--python", fitting(env, vendor), "--timeout", "3", on=on).problems == [id_]


@each_vendor
def test_nodes_of_a_group_that_the_user_is_not_in(vendor, env):
    run = f"{AS_NOBODY} $DOCTOR run --quick --json --only device.permission"
    _, text = shell(machine(vendor, node_mode="660", node_group="video"), run)
    assert report(text).problems == ["device.permission"]
    assert "video" in report(text).finding("device.permission")["fixes"][0]["description"]


@each_vendor
def test_a_failing_tool_is_undetermined_and_its_words_are_kept(vendor, env):
    on = machine(vendor, faults=[fault("nvmlInit*", 999)])
    found = diagnose("--python", fitting(env, vendor), on=on)
    assert (found.problems, found.outcome("device.lost")) == ([], "undetermined")
    assert "Failed to initialize" in str(found["captures"]["vendors"])


@each_vendor
def test_explain_and_a_mask_that_names_no_card(vendor, env):
    mask = CARDS[vendor][3]
    text = doctor("explain", mask, on=machine(vendor), env={mask: "1"}).stdout
    assert re.search(r"[GN]PU 1 \(.*\) +(cuda|xpu|npu):0", text)
    found = diagnose("--python", fitting(env, vendor), on=machine(vendor), env={mask: "5"})
    assert found.problems == ["visibility.hides-all"]


@each_vendor
def test_ps_names_the_job_and_triage_reads_the_table(vendor, tmp_path):
    on = machine(vendor, processes=[{"name": "job", "mib": 9000, "workers": 2}])
    tool = {"amd": "amd-smi", "intel": "xpu-smi", "ascend": "npu-smi info"}[vendor]
    pids, table, pasted = shell(on, "$DOCTOR ps", f"{tool} | $DOCTOR triage --json -")
    assert re.search(rf"{pids['job'][0]} \+2 workers +root +8.8 GiB .* running job", table)
    assert report(pasted).device_field("memory_used_mib") == [9000, 0]


@pytest.mark.parametrize(("vendor", "proven"), [("ascend", True), ("amd", False), ("intel", False)])
def test_a_leak_is_ended_only_where_the_tool_lists_every_holder(vendor, proven):
    leak = {"name": "leak", "mib": 20000, "killed": True, "listed": False, "workers": 2}
    pids, _, alive = shell(machine(vendor, processes=[leak]), "$DOCTOR reclaim --yes", ALIVE)
    assert (pids["leak"][1] not in numbers(alive)) == proven


@pytest.mark.parametrize("integrated", ["8086:a7a0", "1002:1681"])
def test_integrated_graphics_beside_nvidia_are_no_finding(integrated, env):
    on = scenario("4090", integrated=integrated)
    found = diagnose("--quick", "--python", env.torch().python, on=on)
    assert (found.problems, found.device_field("vendor")) == ([], ["nvidia"])
    assert report_of(doctor("ps", "--json", on=on)).ids == []
