"""plugin.failed: a plugin did not load, so its checks did not run."""

from __future__ import annotations

from accel_doctor.api import REPORTING_COMMANDS, Fix, Outcome, Rule, Verdicts, check
from accel_doctor.facts.plugins import PluginFailure

RULE = Rule(
    "plugin.failed",
    "A plugin did not load",
    symptom="The checks that a site or a project added are absent from the report.",
    cause="The plugin raised an exception or exited while it was imported. Usually one of its "
    "dependencies is not in accel-doctor's environment, or it needs a newer accel-doctor.",
    fix="Mend the error shown, or remove the plugin from accel-doctor's environment.",
    ignore_when="You do not need that plugin's checks.",
)


@check(RULE, REPORTING_COMMANDS, silence=Outcome.not_applicable("no plugin failed to load"))
def while_loading(failures: list[PluginFailure]) -> Verdicts:
    for failure in failures:
        yield RULE.warning(
            f"The plugin {failure.name} did not load, so its checks did not run.",
            [failure.error],
            Fix("mend that error, or remove the plugin from accel-doctor's environment"),
        )
