"""The decorators that declare probes, parsers, checks, views and topics.

A function asks for facts through its annotations: `Fact` is required, `Fact | None` is
optional, and `list[Fact]` gathers what every parser of that fact could provide.
`list[Fact] | None` is also empty, and not undetermined, when none of them could look.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, get_args, get_origin

from accel_doctor.engine.model import Outcome, Rule

Function = Callable[..., Any]
Patience = Literal["driver", "import", "unlimited"]
REPORTING_COMMANDS = ("run", "ps", "dataloader", "checkpoint", "triage", "ranks", "allreduce")
_PASSED = Outcome("passed")
_NOT_SHOWN = Outcome.not_applicable("the ticket does not show this error")
_WRAPPERS: dict[str, list[type]] = {
    "None": [type(None)],
    "Optional": [type(None)],
    "Union": [],
    "list": [list],
    "List": [list],
}


class Need(NamedTuple):
    kind: type
    optional: bool
    gathered: bool


class Probe(NamedTuple):
    name: str
    function: Function
    needs: tuple[Need, ...]
    patience: Patience
    only_deep: bool = False


class Parser(NamedTuple):
    capture: str | None
    provides: type
    function: Function
    needs: tuple[Need, ...]
    capture_is_rare: bool = False


class Check(NamedTuple):
    rule: Rule
    function: Function
    needs: tuple[Need, ...]
    commands: tuple[str, ...]
    silence: Outcome


class View(NamedTuple):
    function: Function
    needs: tuple[Need, ...]
    commands: tuple[str, ...]


class Topic(NamedTuple):
    names: tuple[str, ...]
    pattern: str | None
    function: Function
    needs: tuple[Need, ...]


class Groups(dict[str, tuple[str, ...]]):
    """A package's folders, each with the commands that load every module in it."""


def probe(
    name: str, patience: Patience = "driver", only_deep: bool = False
) -> Callable[[Function], Probe]:
    """Declare `function(context, *facts)`, which does I/O and returns a JSON object.

    `patience` is how long the engine waits for it: `--timeout`, the longer limit for imports,
    or for as long as the probe's own children may run. Without `--deep`, nothing is collected
    for the sake of a probe that is `only_deep`.
    """
    return lambda function: Probe(name, function, _needs(function, skip=1), patience, only_deep)


def parser(capture: str | None = None, rare: bool = False) -> Callable[[Function], Parser]:
    """Declare a pure `function(capture, *facts)`, or `function(*facts)`, that returns a fact.

    It may also return a list of them. The absence of a `rare` capture leaves nothing in doubt.
    """

    def declare(function: Function) -> Parser:
        provides = _need(function, function.__annotations__["return"]).kind
        return Parser(capture, provides, function, _needs(function, skip=1 if capture else 0), rare)

    return declare


def check(
    rule: Rule, commands: tuple[str, ...] = ("run",), silence: Outcome | None = None
) -> Callable[[Function], Check]:
    """Declare a pure generator of findings and outcomes.

    Yielding nothing means `silence`. That is a pass, unless the check reads a ticket: a log that
    does not mention a fault does not show that the machine is free of it.
    """

    def declare(function: Function) -> Check:
        needs = _needs(function)
        required = (need.kind for need in needs if not need.optional)
        reads_a_ticket = any(getattr(kind, "IS_PASTED_TEXT", False) for kind in required)
        usual = _NOT_SHOWN if reads_a_ticket or tuple(commands) == ("triage",) else _PASSED
        return Check(rule, function, needs, commands, silence or usual)

    return declare


def ticket_check(rule: Rule) -> Callable[[Function], Check]:
    """Declare a check of a log or a pasted ticket."""
    return check(rule, ("triage",))


def view(commands: tuple[str, ...] = ("run",)) -> Callable[[Function], View]:
    """Declare a pure generator of the sections that head a report."""
    return lambda function: View(function, _needs(function), commands)


def topic(*names: str, pattern: str | None = None) -> Callable[[Function], Topic]:
    """Declare `function(asked, *facts)`, a pure generator of the sections that `explain` prints.

    `asked` is one of `names`, or the user's words when they match `pattern`.
    """
    return lambda function: Topic(names, pattern, function, _needs(function, skip=1))


def _needs(function: Function, skip: int = 0) -> tuple[Need, ...]:
    code = function.__code__
    names = code.co_varnames[skip : code.co_argcount]
    return tuple(_need(function, function.__annotations__[name]) for name in names)


def _need(function: Function, annotation: Any) -> Need:
    named = list(_named_in(function, annotation))
    kind = next(kind for kind in named if kind not in (Outcome, list, type(None)))
    return Need(kind, optional=type(None) in named, gathered=list in named)


def _named_in(function: Function, annotation: Any) -> Iterator[Any]:
    # Not typing.get_type_hints: it is slow, and cannot read `A | None` on Python 3.9.
    annotation = getattr(annotation, "__forward_arg__", annotation)
    if isinstance(annotation, str):
        for name in re.findall(r"[\w.]+", annotation):
            wrapper = name.removeprefix("typing.")
            yield from _WRAPPERS[wrapper] if wrapper in _WRAPPERS else [_look_up(function, name)]
    elif get_args(annotation):
        if get_origin(annotation) is list:
            yield list
        for argument in get_args(annotation):
            yield from _named_in(function, argument)
    else:
        yield annotation


def _look_up(function: Function, dotted: str) -> Any:
    first, *rest = dotted.split(".")
    value = function.__globals__[first]
    for name in rest:
        value = getattr(value, name)
    return value
