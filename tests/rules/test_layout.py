"""A rule has one home, and declares every wording that it looks for."""

import ast
from importlib import import_module
from pathlib import Path

import pytest

import accel_doctor_checks
from accel_doctor.cli.examine import is_about_hardware, load_registry
from tests.machines import registry

CHECKS = Path(accel_doctor_checks.__file__).parent
FILES = sorted(CHECKS.rglob("*.py"))
FROM_THE_TEMPLATE = ("paddle", "tensorflow", "jax")
OWN_FILE = [id_ for id_ in registry().rules if id_.partition(".")[0] not in FROM_THE_TEMPLATE]


def calls(tree):
    return (node for node in ast.walk(tree) if isinstance(node, ast.Call))


def test_every_folder_is_in_the_table():
    folders = {path.parent.name for path in CHECKS.glob("*/__init__.py")}
    assert folders == set(accel_doctor_checks.GROUPS)


def parts_of_the_gate(loaded):
    checks, views = loaded.parts_of("run")
    parts = [check for check in checks if is_about_hardware(check.rule)] + views
    for part in parts:
        for need in part.needs:
            parts += [parser for parser in loaded.parsers.get(need.kind, ()) if parser not in parts]
    return parts


def test_the_hardware_gate_loads_fewer_folders_and_loses_no_part():
    whole, narrowed = load_registry("run"), load_registry("run", hardware=True)
    assert "torch.missing" in set(whole.rules) - set(narrowed.rules)
    assert parts_of_the_gate(narrowed) == parts_of_the_gate(whole)


@pytest.mark.parametrize("id_", OWN_FILE)
def test_a_rule_and_its_tests_are_named_after_its_id(id_):
    group, name = id_.replace("-", "_").split(".")
    assert f'"{id_}"' in (CHECKS / group / f"{name}.py").read_text(encoding="utf-8")
    assert (Path(__file__).parent / group / f"test_{name}.py").exists()


@pytest.mark.parametrize("id_", OWN_FILE)
def test_a_rules_checks_are_in_its_file(id_):
    module = import_module(f"accel_doctor_checks.{id_.replace('-', '_')}")
    classifier = import_module("accel_doctor_checks.memory._out_of_memory")
    at_home = [
        *vars(module).values(),
        *vars(classifier).values(),
        *getattr(classifier, "PARTS", ()),
    ]
    for check in (check for check in registry().checks if check.rule.id == id_):
        assert any(check is part for part in at_home)


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(CHECKS)))
def test_every_wording_is_declared_where_a_long_log_is_searched_for_it(path):
    tree = ast.parse(path.read_bytes())
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    for call in (call for function in functions for call in calls(function)):
        called = ast.unparse(call.func)
        assert called not in ("sign", "pattern") and not called.endswith(".line_with")
        if called.endswith(("ticket.search", "ticket.matches")):
            module = ".".join(path.relative_to(CHECKS.parent).with_suffix("").parts)
            wording = getattr(import_module(module), ast.unparse(call.args[0]))
            assert wording in registry().signs
