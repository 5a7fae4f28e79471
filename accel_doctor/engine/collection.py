"""Runs probes side by side and hands out their captures as they arrive."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Iterable

from accel_doctor.engine.context import Context
from accel_doctor.engine.model import Json, Outcome, describe_exception
from accel_doctor.engine.parts import Probe
from accel_doctor.engine.registry import Registry
from accel_doctor.engine.resolver import Resolver, unavailable

Show = Callable[[list[str]], None]
_TICK_S = 0.1


class Collection:
    def __init__(self, registry: Registry, probes: Iterable[Probe], context: Context) -> None:
        self._context = context
        self._probes = {probe.name: probe for probe in probes}
        self._captures: dict[str, Json] = {}
        self._deadlines: dict[str, float] = {}
        self._done = {name: threading.Event() for name in self._probes}
        self._resolver = Resolver(registry, self._wait_for)

    def run(self, show: Show | None = None) -> dict[str, Json]:
        try:
            for probe in self._probes.values():
                threading.Thread(target=self._collect, args=(probe,), daemon=True).start()
            while pending := [name for name, done in self._done.items() if not done.is_set()]:
                try:
                    self._tick(pending, show)
                except KeyboardInterrupt:
                    if self._context.progress.stop or not self._context.progress.can_stop:
                        raise
                    self._context.progress.stop = True
        finally:
            self._context.runner.close()
        return {name: self._captures[name] for name in self._probes}

    def _tick(self, pending: list[str], show: Show | None) -> None:
        if not self._done[pending[0]].wait(_TICK_S):
            self._give_up_on_late(pending)
            if show:  # A probe has no deadline while it waits for the facts of another.
                show([name for name in pending if name in self._deadlines] or pending)

    def _give_up_on_late(self, names: list[str]) -> None:
        for name in names:
            if time.monotonic() > self._deadlines.get(name, float("inf")):
                self._finish(name, Outcome.undetermined(f"the {name} probe did not finish in time"))

    def _wait_for(self, name: str) -> Json | None:
        if name not in self._done:
            return None
        self._done[name].wait()
        return self._captures[name]

    def _collect(self, probe: Probe) -> None:
        try:
            arguments = self._resolver.arguments(probe.needs)
            if isinstance(arguments, Outcome):
                self._finish(probe.name, arguments)
                return
            self._deadlines[probe.name] = self._context.runner.limits.for_probe(probe.patience)
            result = probe.function(self._context, *arguments)
            # The round trip makes a live capture equal to the one that a saved report holds.
            if not isinstance(result, Outcome):
                result = dict(json.loads(json.dumps(result, allow_nan=False)))
            self._finish(probe.name, result)
        except (Exception, SystemExit) as error:
            reason = f"the {probe.name} probe failed: {describe_exception(error)}"
            self._finish(probe.name, Outcome.undetermined(reason))

    def _finish(self, name: str, result: Json | Outcome) -> None:
        capture = unavailable(result) if isinstance(result, Outcome) else result
        self._captures.setdefault(name, capture)
        self._done[name].set()
