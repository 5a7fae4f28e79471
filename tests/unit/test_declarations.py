"""What the decorators make of annotations, and the engine of a rule's relations."""

import pkgutil
import sys
from importlib import import_module
from types import ModuleType

import pytest

from accel_doctor import facts
from accel_doctor.api import Rule, check, pattern
from accel_doctor.engine.diagnosis import judge
from accel_doctor.engine.parts import Need
from accel_doctor.engine.registry import Registry
from accel_doctor.engine.resolver import Resolver
from accel_doctor.facts.devices import Inventory

HEADER = "import typing\nfrom typing import List, Optional, Union\n"


@pytest.mark.parametrize("future", ["", "from __future__ import annotations\n"])
@pytest.mark.parametrize(
    ("annotation", "optional", "gathered"),
    [
        ("Inventory", False, False),
        ("Inventory | None", True, False),
        ("Optional[Inventory]", True, False),
        ("list[Inventory]", False, True),
        ("List['Inventory']", False, True),
        ("list[Inventory] | None", True, True),
        ("None | list[Inventory]", True, True),
        ("'list[Inventory] | None'", True, True),
        ("Union[list[Inventory], None]", True, True),
        ("typing.Optional[typing.List[Inventory]]", True, True),
    ],
)
def test_an_annotation_means_the_same_however_it_is_spelt(future, annotation, optional, gathered):
    if sys.version_info < (3, 10) and "|" in annotation and not future:
        annotation = repr(annotation)  # which is how Python 3.9 has to spell it
    names = {"Inventory": Inventory}
    exec(f"{future}{HEADER}def judge(found: {annotation}): pass", names)
    assert check(rule("a.b"))(names["judge"]).needs == (Need(Inventory, optional, gathered),)


def test_every_fact_can_be_imported_from_the_package():
    for found in pkgutil.iter_modules(facts.__path__):
        module = import_module(f"{facts.__name__}.{found.name}")
        for name, value in vars(module).items():
            if isinstance(value, type) and value.__module__ == module.__name__ and name[0] != "_":
                assert getattr(facts, name) is value
    with pytest.raises(ImportError):
        from accel_doctor.facts import NamedTuple  # noqa: F401


def test_a_pattern_without_a_clue_is_refused():
    with pytest.raises(ValueError, match="clue"):
        pattern(r"\d+ Killed")


def rule(id_, **relations):
    return Rule(id_, "title", "symptom", "cause", "fix", **relations)


def order_of(*findings):
    checks = [check(finding.rule)(lambda *, one=finding: [one]) for finding in findings]
    return [found.rule.id for found in judge(checks, Resolver(Registry(), {}.get)).findings]


def test_a_rule_is_listed_after_those_that_it_names_unless_it_is_worse():
    late, other = rule("a.late", listed_after=("b",)), rule("b.other")
    assert order_of(late.error("", []), other.error("", [])) == ["b.other", "a.late"]
    assert order_of(late.error("", []), other.warning("", [])) == ["a.late", "b.other"]


def test_a_cause_comes_before_its_symptom_even_if_it_is_milder():
    symptom, cause = rule("a.symptom", symptom_of=("b.cause",)), rule("b.cause")
    assert order_of(symptom.error("", []), cause.warning("", [])) == ["b.cause", "a.symptom"]


def test_what_a_log_reports_comes_before_what_is_inferred():
    inferred, reported = rule("a.x").error("", []), rule("b.y").reported("", ["line"])
    assert order_of(inferred, reported) == ["b.y", "a.x"]


@pytest.mark.parametrize("relation", ["explains", "symptom_of", "listed_after"])
def test_rules_that_name_each_other_are_both_kept(relation):
    findings = [rule(id_, **{relation: ("a",)}).error("", []) for id_ in ("a.x", "a.y")]
    assert sorted(order_of(*findings)) == ["a.x", "a.y"]


def test_errors_that_wait_for_each_other_still_come_before_a_warning():
    errors = [rule(id_, listed_after=("a",)).error("", []) for id_ in ("a.x", "a.y")]
    assert order_of(*errors, rule("b.z").warning("", [])) == ["a.x", "a.y", "b.z"]


@pytest.mark.parametrize("value", [["video", "render"], {"video": 44}])
def test_a_plugin_may_have_its_own_constant_named_groups(value, monkeypatch):
    plugin = ModuleType("site_checks")
    plugin.GROUPS, plugin.judge = value, check(rule("site.groups"))(lambda: None)
    monkeypatch.setitem(sys.modules, "site_checks", plugin)
    registry = Registry()
    registry.add_module("site_checks")
    assert list(registry.rules) == ["site.groups"]
