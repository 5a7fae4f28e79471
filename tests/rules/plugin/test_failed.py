from tests.machines import Machine
from tests.rules.cases import Cases


class TestFailed(Cases):
    rule = "plugin.failed"
    machines = (
        Machine().replace(
            plugins={"failed": {"site": "ModuleNotFoundError: No module named 'ldap'"}}
        ),
    )
    near_miss_machines = (Machine().replace(plugins={"failed": {}}),)
