from tests.machines import Machine, child
from tests.rules.cases import Cases


class TestBroken(Cases):
    rule = "python.broken"
    machines = (
        Machine().set(
            "python", **child("failed", "exit status 1", output="No module named 'encodings'")
        ),
    )
    near_miss_machines = (Machine().set("python", **child("timeout", "no answer")),)
