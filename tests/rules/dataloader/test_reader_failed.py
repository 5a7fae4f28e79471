from tests.rules.cases import Cases
from tests.support.loaders import watched
from tests.support.logs import QUEUE, fixes_for


class TestReaderFailed(Cases):
    rule = "dataloader.reader-failed"
    machines = (watched(endings=[(61, 3, 11), (60, 4, 256)]),)
    near_miss_machines = (
        watched(endings=[(60, 3, 2), (61, 4, 9)]),
        watched(endings=[(61, 3, None), (60, 4, 0)]),
    )
    logs = (QUEUE, "ValueError: all input arrays must have the same shape\n" + QUEUE)
    near_miss_logs = ("KeyError: Caught KeyError in DataLoader worker process 0.",)

    def test_a_windows_log_is_not_told_to_watch(self):
        log = "Windows 11\nRuntimeError: DataLoader worker (pid(s) 7) exited unexpectedly"
        assert fixes_for(log) == [
            "run once with num_workers=0, so that the failure shows its own traceback"
        ]
