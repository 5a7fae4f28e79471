from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import OWN
from tests.tickets.pasted import triage

UNKNOWN_ERROR = "CUDA initialization: CUDA unknown error - this may be due to"
NO_MPS = "Error 805: MPS client failed to connect to the MPS control daemon or the MPS server"


class TestInitFailed(Cases):
    rule = "driver.init-failed"
    machines = (
        Machine().cuda_fails(999),
        Machine().gpu(0, mig_mode=1, mig_instances=[]).cuda_fails(100),
    )
    near_miss_machines = (Machine().set("nvidia_kernel", uvm_loaded=False),)
    logs = (UNKNOWN_ERROR, NO_MPS)
    near_miss_logs = ("cudaGetDeviceCount returned 0\nCUDA driver initialization: done",)

    def test_a_machine_and_a_log_get_the_same_severity_and_fixes(self):
        live = Machine().cuda_fails(999).diagnose().finding(self.rule)
        pasted = triage(UNKNOWN_ERROR).finding(self.rule)
        assert (pasted["severity"], pasted["fixes"]) == (live["severity"], live["fixes"])

    def test_it_is_a_warning_when_the_job_went_on_and_failed_for_its_own_reason(self):
        assert triage(f"{UNKNOWN_ERROR}\n{OWN}").finding(self.rule)["severity"] == "warning"

    def test_an_unreachable_mps_daemon_is_started(self):
        assert triage(NO_MPS).command() == "nvidia-cuda-mps-control -d"
        assert Machine().cuda_fails(805).diagnose().command() == "nvidia-cuda-mps-control -d"
