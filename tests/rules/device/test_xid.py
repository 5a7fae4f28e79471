import pytest

from accel_doctor.knowledge.xid import XIDS
from accel_doctor.report.build import build_report
from tests.machines import Machine, registry
from tests.reports import Report
from tests.rules.cases import Cases
from tests.support.health import xid
from tests.support.logs import raised
from tests.support.setups import XID_79
from tests.tickets.pasted import triage

RECOVERY = "NVRM: Xid (PCI:0000:17:00): 154, GPU recovery action changed from {} to {}"


LAUNCH_FAILURE = "RuntimeError: CUDA error: unspecified launch failure"


def during_a_job(line, error=LAUNCH_FAILURE):
    machine = Machine().logged(line, age_s=5)
    return machine.ran(raised(error), kernel_log=machine.captures["kernel_log"])


class TestXid(Cases):
    rule = "device.xid"
    machines = (
        Machine().logged(XID_79),
        during_a_job(xid(119)),
        Machine().logged("NVRM: Xid (0000:37:00): 119, Timeout waiting for RPC"),
        # Its count of errors is 0, so it has been reset since.
        Machine().logged("NVRM: Xid (PCI:0000:17:00 GPU-I:05 GPU-CI:00): 48, pid=1, DBE"),
        Machine().logged(RECOVERY.format("0x0 (None)", "0x2 (Node Reboot Required)")),
        Machine()
        .logged("NVRM: The NVIDIA GPU 0000:17:00.0")
        .logged("NVRM: (PCI ID: 10de:20b2) installed in this system has")
        .logged("NVRM: fallen off the bus and is not responding to commands."),
    )
    near_miss_machines = (
        Machine().logged(XID_79, age_s=3 * 86400),
        Machine().logged("NVRM: Xid (PCI:0000:17:00): 31, pid=4, MMU Fault"),
        Machine().logged(XID_79.replace("17:00", "ca:00")),
        Machine().logged(RECOVERY.format("0x1 (GPU Reset Required)", "0x0 (None)")),
    )
    logs = ("[ 12.5] NVRM: Xid (PCI:0000:17:00): 62, pid=1, halted",)
    near_miss_logs = (
        "[ 12.5] NVRM: Xid (PCI:0000:17:00): 31, pid=1, MMU Fault",
        xid(63, "Row Remapper: New row marked for remapping"),
    )

    @pytest.mark.parametrize(
        ("machine", "verdict"),
        [
            (during_a_job(xid(48)), "environment"),
            (during_a_job(xid(48)).mask("1", 1), "unknown"),
            (during_a_job(xid(31)), "unknown"),
            (during_a_job(xid(48), "KeyError: 'label'"), "program"),
            (Machine().logged(xid(48)).ran(raised(LAUNCH_FAILURE)), "unknown"),
        ],
    )
    def test_only_a_new_serious_fault_of_its_own_gpu_ended_a_job(self, machine, verdict):
        report = machine.diagnose()
        assert report["job"]["verdict"] == verdict
        is_the_cause = "while the job ran" in report.finding(self.rule)["summary"]
        assert is_the_cause == (verdict == "environment")

    @pytest.mark.parametrize("code", [*XIDS, 9999])
    def test_every_code_is_judged_alike_on_a_machine_and_in_a_log(self, code):
        live = Machine().logged(xid(code)).diagnose().finding(self.rule)
        pasted = triage(xid(code)).finding(self.rule)
        assert (pasted["severity"], pasted["fixes"]) == (live["severity"], live["fixes"])

    @pytest.mark.parametrize(
        ("line", "severity"),
        [
            (xid(63), "info"),
            (xid(48), "warning"),
            (xid(74, "NVLink: fatal error detected on link 2"), "warning"),
            (xid(149, "NETIR_BER_EVENT Nonfatal XC0 i0 Link 03"), "info"),
        ],
    )
    def test_only_an_xid_that_needs_a_reset_is_a_warning(self, line, severity):
        assert triage(line).finding(self.rule)["severity"] == severity

    def test_it_is_the_first_error_when_a_job_failed_by_it(self):
        first = triage(f"{xid(119)}\nCUDA initialization: CUDA unknown error")["findings"][0]
        assert (first["id"], first["severity"]) == (self.rule, "error")

    def test_it_names_the_gpu(self):
        assert "For GPU 0, " in Machine().logged(xid(119)).diagnose().text(self.rule)

    @pytest.mark.parametrize(
        ("lines", "named"),
        [
            ([xid(31), xid(43)], 31),
            ([xid(119), RECOVERY.format("0x0 (None)", "0x1 (GPU Reset Required)"), xid(13)], 119),
            ([xid(149, "Fatal XC0"), xid(149, "Nonfatal XC0"), xid(13)], 149),
        ],
    )
    def test_the_summary_names_the_cause_and_not_what_followed(self, lines, named):
        assert f"Xid {named}:" in triage("\n".join(lines)).finding(self.rule)["summary"]


@pytest.mark.parametrize("comment", ["my dataloader is slow", "CUDA out of memory"])
def test_text_beside_a_report_does_not_hide_the_reports_xid(comment):
    captures = Machine().logged("NVRM: Xid (PCI:0000:17:00): 48, pid=1, DBE").captures
    captures["comments"] = {"text": comment}
    report = Report(build_report(registry(), captures, *registry().parts_of("run", "triage")))
    assert "10 min ago" in report.text("device.xid")
