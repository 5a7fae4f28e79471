"""The `triage` command."""

import os
import re
from typing import Annotated, Optional

from typer import Argument

from accel_doctor.cli.options import ReportOptions, with_report_options
from accel_doctor.cli.reporting import Reporter
from accel_doctor.engine.model import Json, UsageError
from accel_doctor.engine.signs import Sign, words_of
from accel_doctor.engine.target import Target
from accel_doctor.facts.host import Identity
from accel_doctor.facts.tickets import Ticket
from accel_doctor.tickets.cleaning import COLOUR_CODES, cleaned, relevant
from accel_doctor.tickets.last_run import last_runs
from accel_doctor.tickets.listings import listing_lines
from accel_doctor.tickets.own_output import split_own_output
from accel_doctor.tickets.reading import Input, read_all
from accel_doctor.tickets.roll_call import roll_call
from accel_doctor.tickets.saved import refusing_damage


@with_report_options
def main(
    options: ReportOptions,
    files: Annotated[
        list[str],
        Argument(metavar="FILE...", help="Text or a saved report. - is standard input."),
    ],
) -> int:
    reporter = Reporter(options, "triage")
    paths = [os.path.expanduser(path) for path in dict.fromkeys(files)]
    reporter.must_not_replace(*paths)
    signs = reporter.registry.signs
    inputs = read_all(paths, signs)
    reports = [found.report for found in inputs if found.report]
    pasted = "\n".join(found.text for found in inputs)
    if len(reports) > 1:
        raise UsageError("a ticket has one report. For several, use `accel-doctor compare`.")
    if not reports and not pasted.strip():
        raise UsageError("the ticket is empty.")
    if reports:
        return _judge_again(reports[0], pasted, Reporter(options, "triage", every_part=True))
    captures = captures_of(inputs, signs)
    if "shown" in captures:
        reporter = Reporter(options, "triage", every_part=True)
    return reporter.judge(captures, ["triage"], lambda: _names(pasted, signs), pasted="ticket")


def ticket_captures(
    text: str, signs: list[Sign], exit_status: Optional[int] = None
) -> dict[str, Json]:
    """`exit_status` is given for the output of a job that we ran."""
    return captures_of([Input(text)], signs, exit_status)


def captures_of(
    inputs: list[Input], signs: list[Sign], exit_status: Optional[int] = None
) -> dict[str, Json]:
    texts, own_outputs = [], []
    for found in inputs:
        text, shown = split_own_output(found.text)
        texts.append(cleaned(text, keep_ranks=True, rank=found.rank))
        own_outputs += [] if shown is None else [shown]
    text, needed = last_runs(texts, exit_status)
    kept = [relevant(text, signs, needed | listing_lines(text))]
    kept += roll_call(text, (found.rank for found in inputs if found.rank is not None))
    findings = {found["id"]: found for shown in own_outputs for found in shown}
    return {
        "request": {"command": "triage"},
        "ticket": {"text": "\n".join(kept)},
        **({"shown": {"findings": list(findings.values())}} if own_outputs else {}),
    }


def _judge_again(report: Json, pasted: str, reporter: Reporter) -> int:
    captures, signs = dict(report["captures"]), reporter.registry.signs
    if not captures:
        raise UsageError("the report has no captures, so there is nothing to judge again.")
    # The report describes the machine. Of the text beside it, only error messages count.
    text, name = ticket_captures(pasted, signs)["ticket"]["text"], None
    if any(map(Ticket(text).shows, signs)):
        name = next((name for name in ("ticket", "output") if name in captures), "comments")
        earlier = [str(captures[name].get("text", ""))] if name in captures else []
        captures[name] = {"text": "\n".join([*earlier, text])}
    commands = [str(captures.get("request", {}).get("command", "run"))]
    commands += ["triage"] if "comments" in captures or "output" in captures else []
    commands += ["ranks"] if "ranks" in captures else []
    anonymous = report.get("redacted") is True and not name
    with refusing_damage("the report"):
        names = None if anonymous else lambda: _names(pasted, signs)
        return reporter.judge(captures, commands, names, pasted=name)


def _names(pasted: str, signs: list[Sign]) -> Identity:
    """The names to redact: the ticket's, and ours too, since people also triage their own logs."""
    from accel_doctor.probes.identity import identity
    from accel_doctor.report.layouts import revealed_by

    ours, theirs = identity(Target("", "own", {})), revealed_by(re.sub(COLOUR_CODES, "", pasted))
    # Replacing a name that is also a word of a known message would change the verdict.
    words = {word.decode() for sign in signs for text in sign.phrases for word in words_of(text)}

    def names(*candidates: str) -> tuple[str, ...]:
        return tuple(name for name in candidates if name.lower() not in words)

    return ours._replace(
        users=names(*ours.users, *theirs.users), hosts=names(*ours.hosts, *theirs.hosts)
    )
