from tests.rules.cases import Cases
from tests.support.loaders import job, running
from tests.support.logs import fixes_for


class TestFdLimit(Cases):
    rule = "dataloader.fd-limit"
    machines = (running(job(open_files=900)),)
    near_miss_machines = (running(job(open_files=700)),)
    logs = ("RuntimeError: received 0 items of ancdata", "OSError: [Errno 24] Too many open files")
    near_miss_logs = ("$ ulimit -a\nopen files (-n) 1024\nmax user processes (-u) 4096",)

    def test_a_log_gets_only_the_fixes_that_its_system_has(self):
        assert fixes_for(self.logs[1])[0] == "ulimit -n 65536"
        assert fixes_for(self.logs[1] + r": 'C:\data\a.jpg'") == [
            "keep batch.clone() instead of the batch, and close the files that you open"
        ]
