from tests.rules.cases import Cases
from tests.support.loaders import job, planned, running


class TestMemoryPressure(Cases):
    rule = "dataloader.memory-pressure"
    machines = (running(job(used_mib=60000)), planned(8, 1000, used_mib=50000))
    near_miss_machines = (
        running(job(used_mib=50000)),
        running(job(used_mib=900_000, limit_mib=1_000_000)),
    )
    logs = ("OSError: [WinError 1455] The paging file is too small",)
