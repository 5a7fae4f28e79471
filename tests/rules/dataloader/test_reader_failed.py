from tests.rules.cases import Cases
from tests.support.loaders import watched
from tests.support.logs import QUEUE


class TestReaderFailed(Cases):
    rule = "dataloader.reader-failed"
    machines = (watched(endings=[(61, 3, 11), (60, 4, 256)]),)
    near_miss_machines = (
        watched(endings=[(60, 3, 2), (61, 4, 9)]),
        watched(endings=[(61, 3, None), (60, 4, 0)]),
    )
    logs = (QUEUE, "ValueError: all input arrays must have the same shape\n" + QUEUE)
    near_miss_logs = ("KeyError: Caught KeyError in DataLoader worker process 0.",)
