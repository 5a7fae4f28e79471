import pytest

from tests.machines import DATA, Machine
from tests.rules.cases import Cases
from tests.support.health import four, query, without_readings, xid
from tests.support.logs import raised
from tests.support.setups import docker
from tests.tickets.pasted import smi, triage

ERROR = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
FAILED_REMAP = [0, 9, 0, 1]
KUNLUNXIN = (DATA / "xpu-smi/table.txt").read_text().replace("  0 |", "  2 |", 1)
AMD = (DATA / "smi/amd/summary.txt").read_text().replace("35 °C   0", "35 °C   4")
INTEL = (DATA / "smi/intel/summary.txt").read_text().replace("Disabled", "       3", 1)


def sick(machine=None, number=1):
    return (machine or four()).gpu(number, ecc_volatile=2)


def during_a_job(machine, line):
    machine.logged(line, age_s=5)
    failure = raised("RuntimeError: CUDA error: unspecified launch failure")
    return machine.ran(failure, kernel_log=machine.captures["kernel_log"])


class TestEcc(Cases):
    rule = "device.ecc"
    machines = (
        sick(),
        sick().logged(xid(48, bus="37")).gpu(1, remapped_rows=[0, 1, 1, 0]),
        Machine().gpu(0, remapped_rows=FAILED_REMAP),
        Machine().gpu(0, ecc_aggregate=5, sram_limit_exceeded=1),
        Machine().gpu(0, unrepairable=1),
        sick().cuda_sees(0, 2, 3),  # CUDA has dropped it, and no mask has.
        Machine().gpu(0, remapped_rows=[0, 512, 0, 0]),
        Machine().gpu(0, retired_pages=63),
        without_readings(Machine()).logged(xid(48)),
        during_a_job(Machine(), xid(48)),  # The count cleared when the driver unloaded.
        Machine().kunlunxin(KUNLUNXIN),
    )
    near_miss_machines = (
        Machine().gpu(0, ecc_aggregate=7, remapped_rows=[2, 7, 0, 0]),
        Machine().gpu(0, retired_pages=12),
        without_readings(Machine()).logged(xid(48), age_s=3 * 86400),
        without_readings(Machine()).logged(xid(48, bus="ca")),
        sick().mask("0,2,3", 0, 2, 3).logged(xid(48, bus="37")),
    )
    logs = (
        ERROR,
        xid(48, "pid=1, DBE"),
        f"{xid(94, 'Contained: SM')}\n{ERROR}",
        query({"DRAM Uncorrectable": 2}),
        query({"SRAM Threshold Exceeded": "Yes"}),
        query({"Unrepairable Memory": "Yes"}),
        query({"Double Bit/Total": 1}, layout="query-450-volta.txt"),
        query({"Single Bit ECC": 61}, layout="query-450-volta.txt"),
        query({"remapped_row_failure": "Yes"}, layout="query-v13.xml"),
        query({"double_bit/total": 1}, layout="query-v10-volta.xml"),
        "Remapping Failure Occurred : No\nRemapping Failure Occurred : Yes",
        smi(("NVIDIA A10", 1)).replace("     N/A |", "       5 |"),
        KUNLUNXIN,
        AMD,
        INTEL,
    )
    near_miss_logs = (
        query(),
        query(layout="query-450-volta.txt"),
        query(layout="query-v13.xml"),
        query(layout="query-v10-volta.xml"),
        "DRAM Uncorrectable : 0\nDRAM Uncorrectable : 3",  # Which one is the lifetime's count?
        "Volatile\nDRAM Uncorrectable : 0\n...\nDRAM Uncorrectable : 3",
        xid(94, "Contained: SM"),
        smi(("NVIDIA A10", 1)).replace("     N/A |", "       0 |"),
    )

    def test_it_names_the_card_and_joins_its_xids(self):
        machine = sick().gpu(1, remapped_rows=FAILED_REMAP)
        report = machine.logged(xid(48, bus="37")).logged(xid(64, bus="37")).diagnose()
        assert report.device_field("health") == ["ok", "ecc-errors", "ok", "ok"]
        finding = report.finding(self.rule)
        assert finding["severity"] == "error" and "GPU 1 " in finding["summary"]
        assert "): 48" in report.text(self.rule) and "): 64" in report.text(self.rule)
        assert "replaced" in finding["fixes"][1]["description"]
        assert report.finding("device.xid")["caused_by"] == self.rule

    def test_another_cards_xid_does_not_follow_from_it(self):
        report = sick().logged(xid(119)).diagnose()
        assert report.finding("device.xid")["caused_by"] is None

    @pytest.mark.parametrize(
        ("machine", "command"),
        [
            (sick(), "export CUDA_VISIBLE_DEVICES=0,2,3"),
            (sick(sick(), 3), "export CUDA_VISIBLE_DEVICES=0,2"),
            (sick().gpu(2, recovery_action=1), "export CUDA_VISIBLE_DEVICES=0,3"),
            (sick().gpu(2, clock_events=[0x80] * 4), "export CUDA_VISIBLE_DEVICES=0,2,3"),
            (sick().mask("3,1,0", 3, 1, 0), "export CUDA_VISIBLE_DEVICES=3,0"),
            (sick(Machine("T4", "A100").cuda_sees(1, 0), 0), "export CUDA_VISIBLE_DEVICES=0"),
            (sick().mask("1", 1), "sudo nvidia-smi -r -i 1"),
            (sick(docker()).mask("1", 1), "sudo nvidia-smi -r -i 0000:37:00.0"),
            (
                Machine().kunlunxin(KUNLUNXIN),
                "export XPU_VISIBLE_DEVICES=1 && export CUDA_VISIBLE_DEVICES=1",
            ),
        ],
    )
    def test_the_first_fix_leaves_the_card_out_and_widens_no_mask(self, machine, command):
        assert machine.diagnose().command(self.rule) == command

    def test_a_card_that_the_mask_names_and_cuda_drops_is_not_hidden(self):
        assert self.rule in sick().mask("0,1", 0).diagnose().problems

    def test_a_card_outside_the_mask_keeps_its_health(self):
        report = sick().mask("0", 0).diagnose()
        assert report.finding(self.rule)["severity"] == "info"
        assert report.device_field("health")[1] == "ecc-errors"

    def test_a_fix_for_a_full_card_does_not_lead_to_a_faulty_one(self):
        full = sick(Machine()).uses(78_000, (50, 78_000)).holder(50)
        assert full.diagnose().command("memory.held-by-others") is None

    @pytest.mark.parametrize(
        ("fields", "outcome"),
        [
            ({}, "passed"),
            ({"errors": {"unrepairable": 3, "sram_limit_exceeded": 13}}, "passed"),
            ({"errors": {"sram_limit_exceeded": 4}}, "passed"),
            ({"errors": {"sram_limit_exceeded": 4}, "ecc_aggregate": 3}, "undetermined"),
            ({"errors": {"remapped_rows": 4}}, "undetermined"),
            ({"errors": {"ecc_volatile": 999}}, "undetermined"),
        ],
    )
    def test_an_unsupported_query_is_silence_and_a_refused_one_is_doubt(self, fields, outcome):
        assert Machine().gpu(1, **fields).diagnose().outcome(self.rule) == outcome

    def test_a_card_without_ecc_has_not_passed(self):
        assert without_readings(Machine()).diagnose().outcome(self.rule) == "not-applicable"

    def test_a_jobs_error_and_the_count_make_one_finding(self):
        report = sick().ran(raised(ERROR)).diagnose()
        assert report.problems == [self.rule] and report["job"]["verdict"] == "environment"
        assert "GPU 1 " in report.text(self.rule) and ERROR in report.text(self.rule)

    def test_a_pasted_xid_gets_the_index_from_the_table(self):
        table = smi(("NVIDIA A10", 1), ("NVIDIA A10", 1))
        report = triage(f"{table}\n{xid(48, bus='02')}")
        assert report.device_field("health") == ["ok", "ecc-errors"]
