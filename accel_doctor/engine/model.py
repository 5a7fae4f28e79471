"""The rules, findings, fixes and outcomes that checks work with."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Union

Json = dict[str, Any]
Severity = Literal["error", "warning", "info"]
Risk = Literal["none", "changes-packages", "changes-system", "loses-work"]
State = Literal["passed", "failed", "not-applicable", "undetermined"]
Blame = Literal["environment", "program", "stopped", "succeeded", "unknown"]
_QUOTED_CHARACTERS = 400


class UsageError(Exception):
    """Bad usage or unreadable input: one line for the user, and exit status 2."""

    def __init__(self, message: str, advice: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.advice = advice  # further lines, such as code to run instead


class SetEnv(NamedTuple):
    """A step that sets a variable in the user's shell, or unsets it when `value` is None."""

    name: str
    value: str | None
    prepend: bool = False  # put this folder before the list that the variable holds


Step = Union[SetEnv, Sequence[str]]


class Fix(NamedTuple):
    """Printed, never run. Steps are argument lists, quoted for the user's shell when shown."""

    description: str
    steps: Sequence[Step] = ()
    risk: Risk = "none"


class Finding(NamedTuple):
    rule: Rule
    severity: Severity
    summary: str
    evidence: tuple[str, ...]
    fixes: tuple[Fix, ...]
    pids: tuple[int, ...] = ()
    reported: bool = False  # it rests on an error message, and not on the facts behind it
    tentative: bool = False  # it stands only when nothing firmer was found
    devices: tuple[tuple[str, int], ...] = ()  # vendor and index of those that it holds faulty
    caused_by: str = ""  # the id of a rule that explains this finding, though not all of its kind

    def about(self, pids: Iterable[int]) -> Finding:
        """The same finding, with the processes that it concerns."""
        return self._replace(pids=tuple(pids))


class Rule(NamedTuple):
    """A permanent id with the text that `explain` prints for it.

    `explains` names the rules that are mere symptoms when this one fires too, and `symptom_of`
    says the same from the other side. A `last_resort` rule is dropped altogether when its cause
    fires. `listed_after` names rules that come first at the same severity without being a cause.
    Each of the three takes ids and groups. `verdict` is that of a job that ended of this fault.
    `health` is the word that the report gives the `devices` of its findings.
    """

    id: str
    title: str
    symptom: str
    cause: str
    fix: str
    ignore_when: str = "Never: the job cannot work until this is mended."
    sources: str = "Observed behaviour."
    explains: tuple[str, ...] = ()
    last_resort: bool = False
    symptom_of: tuple[str, ...] = ()
    listed_after: tuple[str, ...] = ()
    verdict: Blame = "environment"
    health: str = "faulty"

    def is_among(self, names: Collection[str]) -> bool:
        return self.id in names or self.id.partition(".")[0] in names

    def error(self, summary: str, evidence: Iterable[str], *fixes: Fix) -> Finding:
        return self.found("error", summary, evidence, *fixes)

    def warning(self, summary: str, evidence: Iterable[str], *fixes: Fix) -> Finding:
        return self.found("warning", summary, evidence, *fixes)

    def info(self, summary: str, evidence: Iterable[str] = (), *fixes: Fix) -> Finding:
        return self.found("info", summary, evidence, *fixes)

    def found(
        self, severity: Severity, summary: str, evidence: Iterable[str], *fixes: Fix
    ) -> Finding:
        """Empty evidence lines are dropped, so that callers can write them conditionally."""
        return Finding(self, severity, summary, tuple(line for line in evidence if line), fixes)

    def reported(
        self, summary: str, quotes: Iterable[str], *fixes: Fix, severity: Severity = "error"
    ) -> Finding:
        """A finding that rests on lines of a log. If facts prove it too, the two are joined."""
        lines = dict.fromkeys(map(shortened, quotes))
        return self.found(severity, summary, lines, *fixes)._replace(reported=True)


class Outcome(NamedTuple):
    """Why a check ended as it did, or why a fact is missing."""

    state: State
    reason: str = ""

    @staticmethod
    def passed(reason: str) -> Outcome:
        return Outcome("passed", reason)

    @staticmethod
    def not_applicable(reason: str) -> Outcome:
        return Outcome("not-applicable", reason)

    @staticmethod
    def undetermined(reason: str) -> Outcome:
        return Outcome("undetermined", reason)


Verdicts = Iterator[Union[Finding, Outcome]]


class Section(NamedTuple):
    """Lines, then an optional table. An indented line is a command, and is never wrapped."""

    lines: Sequence[str] = ()
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    beneath: Sequence[str] = ()  # the columns that go beneath each row when the table is too wide


def shortened(quote: str) -> str:
    return quote if len(quote) <= _QUOTED_CHARACTERS else quote[:_QUOTED_CHARACTERS] + " ..."


def describe_exception(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:500]
