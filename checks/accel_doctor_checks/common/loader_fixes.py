"""Fixes that change what the dynamic loader finds."""

from __future__ import annotations

import posixpath
from collections.abc import Collection

from accel_doctor.api import SetEnv
from accel_doctor.facts.host import Environment


def without(environment: Environment, variable: str, unwanted: Collection[str]) -> SetEnv:
    """The step that takes these items out of a list such as LD_LIBRARY_PATH."""
    kept = [entry for entry in environment.entries(variable) if entry not in unwanted]
    return SetEnv(variable, ":".join(kept) or None)


def folder_of(library: str | None) -> str:
    return posixpath.dirname(library or "")
