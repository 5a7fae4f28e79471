"""accel-doctor's own output, pasted into a ticket, gives the findings that it shows."""

import re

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


# `ps` as release 0.1.0 printed it, with every column on the row of its process.
RELEASED_PS = """\
Device  Name         Total   Used    Reserved  Attributed  Unaccounted
GPU 0   NVIDIA A100  80 GiB  20 GiB  768 MiB   20 GiB      0 MiB

Device  PID  User  Memory  Age  Verdict      Job  Directory  Executable       Command
GPU 0   77   lin   20 GiB  9 s  running job  -    /srv/a     /usr/bin/python  {command}

No problems found, 7 checks passed.
"""


def test_both_layouts_of_ps_are_recognised():
    command = "grep -r 'received 0 items of ancdata' /srv/a/logs"
    released = RELEASED_PS.format(command=command)
    *_, heading, row, _, _ = released.splitlines()
    columns, cells = heading.split(), re.split("  +", row)
    pastes = [released]
    for width in 80, 100:
        table = "\n".join(terminal.Screen(width=width).table(columns, [cells], columns[6:]))
        assert f"\n  Command: {command}" in table
        pastes.append(released.replace(f"{heading}\n{row}", table))
    assert triage(command).ids == ["dataloader.fd-limit"]
    for text in pastes:
        assert triage(text).ids == []
        assert triage(f"{text}{FD_LIMIT}").ids == ["dataloader.fd-limit"]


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
