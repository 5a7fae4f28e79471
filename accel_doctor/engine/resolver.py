"""Turns captures into facts on demand, the same way for a live run and a saved report."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from accel_doctor.engine.model import Json, Outcome, describe_exception
from accel_doctor.engine.parts import Need, Parser
from accel_doctor.engine.registry import Registry

UNAVAILABLE = "unavailable"


def unavailable(outcome: Outcome) -> Json:
    """The capture that stands for a probe that did not look."""
    return {UNAVAILABLE: {"outcome": outcome.state, "reason": outcome.reason}}


class _NeverLooked(Outcome):
    """A fact is missing because its source was not used. Any other reason says more."""


def _gap(stated: Json) -> Outcome:
    """Whatever an edited report says, a probe that did not look has not passed."""
    absent = stated["outcome"] == "not-applicable"
    return (Outcome.not_applicable if absent else Outcome.undetermined)(str(stated["reason"]))


class Resolver:
    def __init__(self, registry: Registry, capture: Callable[[str], Json | None]) -> None:
        self._registry = registry
        self._capture = capture
        # No lock: parsers are pure, so two threads at worst compute the same fact.
        self._parsed: dict[int, Any] = {}
        self._provided: dict[type, object] = {}

    def arguments(self, needs: Iterable[Need]) -> list[Any] | Outcome:
        """A value for each need, or the reason why a required one is missing.

        "Not applicable" outranks "undetermined": a check with no subject has nothing to miss.
        """
        values = [self._value(need) for need in needs]
        missing = [value for value in values if isinstance(value, Outcome)]
        return min(missing, key=lambda gap: gap.state != "not-applicable") if missing else values

    def provide(self, fact: object) -> None:
        """Add a fact that no parser makes."""
        self._provided[type(fact)] = fact

    def gather(self, kind: type) -> list[Any]:
        return [fact for fact in self.results(kind) if not isinstance(fact, Outcome)]

    def _value(self, need: Need) -> Any:
        facts = self.gather(need.kind)
        if facts:
            return facts if need.gathered else facts[0]
        if need.optional:
            return [] if need.gathered else None
        none: Outcome = _NeverLooked("not-applicable", f"there is no {need.kind.__name__}")
        if need.kind not in self._registry.parsers:
            none = Outcome.undetermined(f"nothing provides {need.kind.__name__}")
        gaps = self.results(need.kind)
        gap = min(
            gaps,
            key=lambda gap: (gap.state != "undetermined", isinstance(gap, _NeverLooked)),
            default=none,
        )
        # An empty list says that there are none, which is more than an undetermined parser knows.
        return [] if need.gathered and gap.state != "undetermined" else gap

    def results(self, kind: type) -> list[Any]:
        """From each parser of this kind, its fact or the outcome that stands for it."""
        if kind in self._provided:
            return [self._provided[kind]]
        parsers = self._registry.parsers.get(kind, ())
        for parser in parsers:
            if id(parser) not in self._parsed:
                self._parsed[id(parser)] = self._parse(parser)
        parsed = (self._parsed[id(parser)] for parser in parsers)
        return [one for some in parsed for one in (some if type(some) is list else [some])]

    def _parse(self, parser: Parser) -> Any:
        try:
            leading = []
            if parser.capture:
                capture = self._capture(parser.capture)
                if capture is None and parser.capture_is_rare:
                    return []
                if capture is None:
                    return _NeverLooked("undetermined", f"{parser.capture} was not captured")
                if UNAVAILABLE in capture:
                    return _gap(capture[UNAVAILABLE])
                leading.append(capture)
            arguments = self.arguments(parser.needs)
            if isinstance(arguments, Outcome):
                return arguments
            return parser.function(*leading, *arguments)
        except (Exception, SystemExit) as error:
            subject = parser.capture or parser.provides.__name__
            return Outcome.undetermined(f"could not read {subject}: {describe_exception(error)}")
