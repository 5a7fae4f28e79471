"""What the shell offers for finding ids and topics. Typer keeps those that match what was typed."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from accel_doctor.engine.registry import Registry


def finding_ids(incomplete: str) -> list[tuple[str, str]]:
    """Groups and ids with their descriptions, for the last item of a list such as `torch,dri`."""
    rules = _registry().rules
    groups = {id_.partition(".")[0]: "Every finding of this group" for id_ in rules}
    choices = {**groups, **{id_: rule.title for id_, rule in rules.items()}}
    earlier, comma, _ = incomplete.rpartition(",")
    return [(earlier + comma + name, choices[name]) for name in sorted(choices)]


def topics() -> list[str]:
    registry = _registry()
    names = {name for topic in registry.topics for name in topic.names}
    return sorted(names | set(registry.rules))


def _registry() -> "Registry":
    from accel_doctor.cli.examine import load_registry

    with redirect_stdout(sys.stderr):  # The shell would offer whatever a plugin prints.
        return load_registry()
