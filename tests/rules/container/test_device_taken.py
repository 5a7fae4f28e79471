from tests.machines import DATA
from tests.rules.cases import Cases
from tests.support.health import ascend
from tests.support.logs import OWN

NOISE = "DrvMngGetConsoleLogLevel failed. (g_conLogLevel=3)\n"
IN_USE = f"{NOISE}dcmi model initialized failed, because the device is used. ret is -8020"
NOT_STARTED = f"{NOISE}dcmi module initialize failed. ret is -8005"


def in_docker(text):
    return ascend(text).set("host", container="docker")


class TestDeviceTaken(Cases):
    rule = "container.device-taken"
    machines = (in_docker(IN_USE), in_docker(NOT_STARTED))
    near_miss_machines = (
        in_docker(NOISE + (DATA / "smi/ascend/24-device-column.txt").read_text()),
        ascend(NOT_STARTED),
    )
    logs = (IN_USE, NOT_STARTED)
    near_miss_logs = (NOISE, f"{NOT_STARTED}\n{OWN}")

    def test_nodes_that_cannot_be_opened_are_the_likelier_cause(self):
        machine = in_docker(NOT_STARTED)
        for node in machine.stack["nodes"]:
            node.update(allowed=False, accessible=False, mode="660", group="HwHiAiUser")
        assert machine.diagnose().problems == ["device.permission"]
