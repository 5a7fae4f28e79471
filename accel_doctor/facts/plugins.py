"""The plugins that are installed beside accel-doctor."""

from __future__ import annotations

from typing import NamedTuple


class PluginFailure(NamedTuple):
    """A plugin that raised or exited while it was imported."""

    name: str  # that of its entry point
    error: str
