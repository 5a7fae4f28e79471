from tests.rules.cases import Cases
from tests.support.loaders import watched


class TestMemoryGrowth(Cases):
    rule = "dataloader.memory-growth"
    machines = (
        watched(lambda t: 500 + t + 40 * (t % 3), lambda t: 100 + t),
        watched(charged=lambda t: 100 + 3 * t),
    )
    near_miss_machines = (
        watched(lambda t: 500 + 90 * (t % 5)),
        watched(lambda t: 500 + 200 * (t > 15), lambda t: 100 + 200 * (t > 15)),
        watched(charged=lambda t: 100 + 10 * min(t, 9)),
    )
    logs = ("num_workers=4\n" + "".join(f"RAM used: {n} GB\n" for n in (5, 9, 14)),)
    near_miss_logs = ("num_workers=4\n" + "RAM used: 5 GB\n" * 3,)
