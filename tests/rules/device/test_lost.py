from tests.machines import DATA, Machine
from tests.rules.cases import Cases
from tests.support.setups import XID_79
from tests.tickets.pasted import triage


def one_card_unlisted():
    machine = Machine().cuda_sees(0)
    machine.captures["nvml"]["values"]["system"]["count"] = 1
    return machine


class TestLost(Cases):
    rule = "device.lost"
    machines = (
        Machine().gpu_fails(1, 15).logged(XID_79),
        Machine().gpu_fails(0, 999).cuda_fails(999),
        Machine().gpu(1, errors={"memory": 15}),
        one_card_unlisted().logged(
            "NVRM: GPU 0000:37:00.0: RmInitAdapter failed! (0x62:0x40:2404)"
        ),
        Machine().kunlunxin((DATA / "xpu-smi/legacy.txt").read_text().replace(" N |", " E |")),
    )
    near_miss_machines = (Machine().gpu(1, errors={"memory": 3, "compute": 4}), one_card_unlisted())
    logs = (
        "Unable to determine the device handle for GPU0000:17:00.0: Unknown Error",
        f"[ 12.5] {XID_79}",
        "17:00.0 3D controller: NVIDIA Corporation GA100 [A100 SXM4 80GB] (rev ff)",
    )
    near_miss_logs = ("17:00.0 3D controller: NVIDIA Corporation GA100 [A100 SXM4 80GB] (rev a1)",)

    def test_in_a_slurm_job_the_admins_come_before_a_reboot(self):
        first = triage("SLURM_JOB_ID=7\nGPU is lost").finding(self.rule)["fixes"][0]
        assert "admins" in first["description"]
