from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import IDLE, NO_GPU
from tests.support.setups import cu126, old_driver
from tests.tickets.pasted import triage


class TestDriverTooOld(Cases):
    rule = "torch.driver-too-old"
    machines = (
        old_driver(),
        Machine(driver="418.67", cuda=10010)
        .torch("1.8.1", "10.2", "sm_80")
        .package("numpy", "1.21.0"),
        Machine().torch("2.19.0+cu140", "14.0"),
    )
    near_miss_machines = (
        cu126(old_driver()),
        Machine(driver="535.183.01", cuda=13000),  # forward compatibility
        Machine().torch("2.19.0+cu139", "13.9"),
    )
    logs = (
        IDLE + "torch 2.11.0+cu130",
        IDLE + NO_GPU + "$ pip list\ntorch 2.11.0",
        IDLE.replace("Driver Version", "KMD Version") + "PyTorch: 2.11.0+cu130",
        "The NVIDIA driver on your system is too old (found version 11040).",
    )
    near_miss_logs = (IDLE + "torch 2.8.0+cu128", IDLE + "torch 2.11.0+cu130\nCUDA available: True")


def test_a_log_does_not_advise_the_build_that_is_installed():
    log = IDLE + "torch 2.5.1+cu121\nthe provided PTX was compiled with an unsupported toolchain"
    (finding,) = triage(log)["findings"]
    assert [fix["description"] for fix in finding["fixes"]] == ["upgrade the driver, then reboot"]
