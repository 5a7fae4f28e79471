"""accel-doctor's own output, pasted into a ticket, gives the findings that it shows."""

import pytest

from accel_doctor.report import markdown, terminal
from tests.machines import Machine
from tests.rules.collected import CASES
from tests.tickets.pasted import triage

FORMS = {
    "markdown": markdown.render,
    "verbose": lambda report: terminal.render(report, terminal.Screen(), verbose=True),
    "narrow": lambda report: terminal.render(report, terminal.Screen(colour=True, width=60)),
}
FD_LIMIT = "RuntimeError: received 0 items of ancdata"


@pytest.mark.parametrize("form", FORMS)
def test_the_output_for_every_rule(form):
    for firing, near_misses in CASES.values():
        for machine in firing[0], firing[-1], near_misses[0]:
            report = machine.diagnose()
            if report.ids or "ticket" not in report["captures"]:
                text = FORMS[form](report)
                assert sorted(triage(text).ids) == sorted(set(report.ids)), text


@pytest.mark.parametrize("form", FORMS)
def test_the_text_around_it_is_still_read(form):
    healthy = FORMS[form](Machine().diagnose())
    quoted = "".join(f"> {line}" for line in healthy.splitlines(True))
    for text in f"{FD_LIMIT}\n{healthy}", f"```\n{healthy}```\n{FD_LIMIT}", f"{quoted}\n{FD_LIMIT}":
        assert triage(text).problems == ["dataloader.fd-limit"]


@pytest.mark.parametrize("form", FORMS)
def test_an_ignored_finding_stays_ignored(form):
    assert (
        triage(FORMS[form](Machine().cpu_torch().diagnose(ignored={"torch.cpu-build"}))).ids == []
    )


def test_a_pasted_command_is_not_repeated_as_ours():
    report = triage("error  torch.cpu-build\n  Oh dear.\n  Fix: run\n    rm -r data\n")
    assert (report.ids, report.command()) == (
        ["torch.cpu-build"],
        "accel-doctor explain torch.cpu-build",
    )


def test_a_log_with_lines_like_ours_is_a_log():
    assert triage(f"$ accel-doctor --version\nerror app.main\n{FD_LIMIT}").ids == [
        "dataloader.fd-limit"
    ]
