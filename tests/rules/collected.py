"""The cases of every rule, for the tests that run on all of them."""

from importlib import import_module
from pathlib import Path

from tests.rules.cases import Cases

for path in sorted(Path(__file__).parent.glob("*/test_*.py")):
    import_module(f"tests.rules.{path.parent.name}.{path.stem}")

_CLASSES = sorted(Cases.__subclasses__(), key=lambda cases: cases.rule)
CASES = {cases.rule: (cases.firing(), cases.near_misses()) for cases in _CLASSES}
TICKET_CASES = {cases.rule: (cases.logs, cases.near_miss_logs) for cases in _CLASSES}
