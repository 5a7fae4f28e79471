from tests.machines import Machine
from tests.rules.cases import Cases

NO_PIP = (
    "ERROR: Could not find a version that satisfies the requirement torch==2.1.2 (from versions: "
    "{})\n"
)


class TestNoWheelForPython(Cases):
    rule = "torch.no-wheel-for-python"
    machines = (
        Machine().without_torch().python(version="3.17.0"),
        Machine("5090").without_torch().python(version="3.8.18"),
        Machine().without_torch().python(bits=32),
    )
    near_miss_machines = (Machine().python(version="3.17.0"),)
    logs = (NO_PIP.format("2.5.0") + "Python 3.13.1",)
    near_miss_logs = (
        NO_PIP.format("none") + "Python 3.10.1",
        "WARNING: Retrying (Retry(total=0))\n" + NO_PIP.format("none"),
    )
