"""The plugins that did not load."""

from __future__ import annotations

from accel_doctor.api import Json, parser
from accel_doctor.facts.plugins import PluginFailure


@parser("plugins", rare=True)
def plugin_failures(capture: Json) -> list[PluginFailure]:
    return [PluginFailure(name, str(error)) for name, error in capture["failed"].items()]
