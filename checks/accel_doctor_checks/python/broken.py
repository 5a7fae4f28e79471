"""python.broken: the examined interpreter does not start."""

from __future__ import annotations

from accel_doctor.api import Fix, Rule, SetEnv, Verdicts, check
from accel_doctor.facts.host import Environment
from accel_doctor.facts.python import InterpreterStart

RULE = Rule(
    "python.broken",
    "The examined interpreter does not start",
    symptom="Python dies before it runs a line of your code.",
    cause="PYTHONHOME points at another installation, the base of a virtual environment was "
    "removed, or a start-up hook or preloaded library crashes.",
    fix="Unset PYTHONHOME, or make the environment again.",
    ignore_when="You train with another interpreter: name it with --python.",
)


@check(RULE)
def on_this_machine(start: InterpreterStart, environment: Environment) -> Verdicts:
    if not start.failure:
        return
    fixes = []
    if environment.get("PYTHONHOME"):
        fixes.append(Fix("let Python find its own library", [SetEnv("PYTHONHOME", None)]))
    fixes.append(Fix("make this environment again, or name another interpreter with --python"))
    yield RULE.error(f"{start.path} cannot run a script.", [start.failure], *fixes)
