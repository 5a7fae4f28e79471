from tests.e2e.rig import doctor, report_of
from tests.machines import room
from tests.rules.cases import Cases
from tests.support.loaders import asked, watched
from tests.support.logs import QUEUE, fixes_for, in_a_large_log

_IN_A_SCRIPT = "run.sh: line 7:  4242 Killed                  python train.py"


class TestOomKilled(Cases):
    rule = "dataloader.oom-killed"
    machines = (watched(endings=[(61, 3, 9)], kills=[[60, 1]]),)
    near_miss_machines = (asked().replace(room=room(oom_kills=3)),)
    logs = (
        "DataLoader process (pid 7) exited is killed by signal: Killed.\n" + QUEUE,
        "$ python train.py\nKilled",
        _IN_A_SCRIPT,
    )
    near_miss_logs = ("Killed 3 idle sessions before the start.", "OOM kills so far: 0")

    def test_the_shells_line_is_found_in_a_large_file(self, tmp_path):
        report = report_of(doctor("triage", "--json", in_a_large_log(tmp_path, _IN_A_SCRIPT)))
        assert report.ids == [self.rule]
        assert "4242 Killed" in report.text(self.rule)

    def test_a_log_of_a_slurm_job_gets_slurms_option(self):
        fixes = fixes_for(f"SLURM_JOB_ID=81\n{_IN_A_SCRIPT}")
        assert "ask Slurm for more memory, with --mem" in fixes
