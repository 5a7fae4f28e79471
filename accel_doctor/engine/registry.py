"""Every part that the built-in modules and the plugins declare."""

from __future__ import annotations

import pkgutil
from collections.abc import Collection, Iterable
from importlib import import_module

from accel_doctor.engine.model import Rule, UsageError
from accel_doctor.engine.parts import Check, Groups, Need, Parser, Probe, Topic, View
from accel_doctor.engine.signs import Sign

_PARTS = (Probe, Parser, Check, View, Topic, Sign)


class Registry:
    def __init__(self, command: str | None = None, groups: Collection[str] = ()) -> None:
        """`groups` narrows the folders that the command would load."""
        self._command, self._groups = command, groups
        self.probes: dict[str, Probe] = {}
        self.parsers: dict[type, list[Parser]] = {}
        self.rules: dict[str, Rule] = {}
        self.checks: list[Check] = []
        self.views: list[View] = []
        self.topics: list[Topic] = []
        self.signs: list[Sign] = []
        self.load_failures: dict[str, str] = {}
        self._seen: set[int] = set()

    def add_module(self, name: str) -> None:
        """Take a module's top-level parts, its `PARTS`, then those of the folders in its `Groups`.

        `Groups` names the commands that use each folder, since loading is most of a quick command's
        time. A plugin may instead list `SUBMODULES`, with their commands in `USED_BY`.
        """
        module = import_module(name)
        for part in [*vars(module).values(), *getattr(module, "PARTS", ())]:
            if isinstance(part, _PARTS):
                self.add(part)
        groups = getattr(module, "GROUPS", None)  # A plugin may mean something else by that name.
        for group, commands in groups.items() if isinstance(groups, Groups) else ():
            if self._is_wanted(commands) and (not self._groups or group in self._groups):
                self.add_folder(f"{name}.{group}")
        for submodule in getattr(module, "SUBMODULES", ()):
            if self._is_wanted(getattr(module, "USED_BY", {}).get(submodule)):
                self.add_module(f"{name}.{submodule}")

    def add_folder(self, package: str) -> None:
        """Take the parts of every module in a package, in the order of their names."""
        for found in pkgutil.iter_modules(import_module(package).__path__):
            if found.name.isidentifier():  # a copy such as "lost (1).py" is no module
                self.add_module(f"{package}.{found.name}")

    def _is_wanted(self, commands: Collection[str] | None) -> bool:
        return not self._command or commands is None or self._command in commands

    def parts_of(
        self, *commands: str, only: Collection[str] = ()
    ) -> tuple[list[Check], list[View]]:
        checks = [check for check in self.checks if set(commands) & set(check.commands)]
        # Of a rule's equal outcomes the first is reported, and that of a log check suits a log.
        checks.sort(key=lambda check: check.commands != ("triage",))
        if only and self.load_failures:  # what did not load may have been among those asked for
            only = {*only, "plugin.failed"}
        views = [view for view in self.views if set(commands) & set(view.commands)]
        return [check for check in checks if not only or check.rule.id in only], views

    def add(self, part: object) -> None:
        """The first part to take a name keeps it, so a plugin cannot replace a built-in."""
        if not isinstance(part, _PARTS) or id(part) in self._seen:
            return
        self._seen.add(id(part))
        if isinstance(part, Probe):
            self.probes.setdefault(part.name, part)
        elif isinstance(part, Parser):
            self.parsers.setdefault(part.provides, []).append(part)
        elif isinstance(part, Check):
            self.rules.setdefault(part.rule.id, part.rule)
            self.checks.append(part)
        elif isinstance(part, View):
            self.views.append(part)
        elif isinstance(part, Sign):
            self.signs.append(part)
        else:
            self.topics.append(part)

    def probes_for(self, needs: Iterable[Need], deep: bool = True) -> list[Probe]:
        """The probes that these needs rest on, directly or through other facts."""
        found: dict[str, Probe] = {}
        pending, seen = [need.kind for need in needs], set()
        while pending:
            kind = pending.pop()
            if kind in seen:
                continue
            seen.add(kind)
            for parser in self.parsers.get(kind, ()):
                pending += [need.kind for need in parser.needs]
                if probe := self.probes.get(parser.capture or ""):
                    found[probe.name] = probe
                    if deep or not probe.only_deep:
                        pending += [need.kind for need in probe.needs]
        return [probe for name, probe in self.probes.items() if name in found]

    def expand(self, selectors: Iterable[str]) -> set[str]:
        """The rule ids that ids or group names such as `torch` stand for."""
        ids: set[str] = set()
        for selector in (item for text in selectors for item in text.split(",")):
            group = selector.rstrip(".*") + "."
            matches = {id_ for id_ in self.rules if id_ == selector or id_.startswith(group)}
            if not matches:
                known = [*self.rules, *{id_.partition(".")[0] for id_ in self.rules}]
                hint = did_you_mean(selector, known) or " `accel-doctor checks` lists them."
                for name, failure in self.load_failures.items():
                    hint += f" The plugin {name} did not load: {failure}"
                raise UsageError(f"no check or group is named {selector!r}.{hint}")
            ids |= matches
        return ids


def did_you_mean(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    spelling = {name.lower(): name for name in known}
    near = [name for name in spelling if name.endswith(f".{word.lower()}")]
    near += get_close_matches(word.lower(), spelling, n=3, cutoff=0.6)
    near += [name for name in spelling if len(word) > 2 and word.lower() in name]
    names = [spelling[name] for name in dict.fromkeys(near)][:4]
    return f" Did you mean: {', '.join(names)}?" if names else ""
