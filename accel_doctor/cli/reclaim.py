"""The `reclaim` command."""

import os
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple, Optional

from typer import Option

from accel_doctor.cli.examine import collect, load_registry
from accel_doctor.cli.options import LARGEST_NUMBER, Timeout, check_seconds
from accel_doctor.cli.reporting import write_stdout
from accel_doctor.engine.context import Request
from accel_doctor.engine.limits import DEFAULT_TIMEOUT_S, Limits
from accel_doctor.engine.model import Outcome, UsageError
from accel_doctor.engine.parts import Need
from accel_doctor.engine.registry import Registry
from accel_doctor.engine.resolver import Resolver
from accel_doctor.engine.runner import Runner
from accel_doctor.engine.shell import command_line
from accel_doctor.engine.target import choose_target
from accel_doctor.facts.devices import Inventory
from accel_doctor.facts.processes import Leftovers, Process, Suspect, Viewer
from accel_doctor.report.terminal import Screen, join_blocks

_OUTCOMES = {
    "terminated": "ended on SIGTERM",
    "killed": "outlived SIGTERM, and ended on SIGKILL",
    "spared": "is no longer a leftover or a suspect, and was not signalled",
    "gone": "had already gone",
    "denied": "may not be signalled by you: run this with sudo",
    "unkillable": "survived SIGKILL, so it is stuck in the kernel. Read `sudo dmesg` for the "
    "driver's error; only a reset of the device or a reboot frees its memory",
}
_DETAILS = ("Directory", "Command")
_RELEASE_POLLS = 4


class _Survey(NamedTuple):
    leftovers: list[Leftovers]
    gaps: list[str]
    used_mib: dict[str, int]
    viewer: Optional[Viewer]

    @property
    def processes(self) -> list[Process]:
        return list({p.pid: p for group in self.leftovers for p in group.processes}.values())

    @property
    def suspects(self) -> list[Suspect]:
        proven = {process.pid for process in self.processes}
        found = {s.process.pid: s for group in self.leftovers for s in group.suspects}
        return [suspect for pid, suspect in found.items() if pid not in proven]

    def targets(self, named: Sequence[int]) -> list[Process]:
        """Every proven leftover, or only the processes named. A suspect's workers go with it."""
        if not named:
            return self.processes
        found = [process for process in self.processes if process.pid in named]
        for suspect in self.suspects:
            if suspect.process.pid in named:
                found += [suspect.process, *suspect.workers]
        return list({process.pid: process for process in found}.values())


def main(
    yes: Annotated[bool, Option("--yes", help="Really end them.")] = False,
    pids: Annotated[
        Optional[list[int]],
        Option(
            "--pid",
            metavar="PID",
            min=1,
            max=LARGEST_NUMBER,
            help="End only this leftover or suspect. May be repeated.",
        ),
    ] = None,
    all_users: Annotated[
        bool, Option("--all-users", help="Also end other users' leftovers.")
    ] = False,
    grace: Annotated[
        float,
        Option(metavar="SECONDS", callback=check_seconds, help="How long to wait after SIGTERM."),
    ] = 5.0,
    timeout: Timeout = DEFAULT_TIMEOUT_S,
) -> int:
    if sys.platform != "linux":
        raise UsageError("reclaim needs Linux: elsewhere a leak cannot be proven.")
    registry, screen = load_registry(), Screen.of(sys.stdout)
    named = pids or []
    first = _survey(registry, timeout, Leftovers, Inventory, Viewer)
    targets = first.targets(named)
    _refuse_others(named, targets, first)
    chosen = [p for p in targets if all_users or p.uid == os.getuid()]
    write_stdout(join_blocks(_plan(first, targets, chosen, named, yes, screen)))
    if not yes or not chosen:
        return int(bool(yes and named))
    from accel_doctor.cli.ending import end_processes

    # Only what two separate surveys both find, down to each process's start time, is ended.
    second = _survey(registry, timeout, Leftovers, Inventory)
    confirmed = {(p.pid, p.started, p.uid) for p in second.targets(named)}
    outcomes = end_processes([p for p in chosen if (p.pid, p.started, p.uid) in confirmed], grace)
    lines = [f"pid {p.pid} {_OUTCOMES[outcomes.get(p.pid, 'spared')]}." for p in chosen]
    lines += _freed(registry, timeout, second.used_mib) if outcomes else []
    ended = [pid for pid, outcome in outcomes.items() if outcome in ("terminated", "killed")]
    results = [row for line in lines for row in screen.prose(line)]
    write_stdout("\n" + join_blocks([results, _files_left(second, ended, screen)]))
    failed = any(outcome in ("denied", "unkillable") for outcome in outcomes.values())
    return int(failed or not set(named) <= set(outcomes))


def _refuse_others(named: Sequence[int], targets: Sequence[Process], survey: _Survey) -> None:
    """A pid that was mistyped, or reused since it was printed, may be that of a healthy job."""
    others = sorted(set(named) - {process.pid for process in targets})
    if others and survey.gaps:
        raise UsageError(
            f"could not look at pid {others[0]}, so nothing was ended: {survey.gaps[0]}."
        )
    if others:
        raise UsageError(
            f"pid {others[0]} is neither a leftover nor a suspect, so nothing was ended. "
            "`accel-doctor ps` shows who holds each device."
        )


def _survey(registry: Registry, timeout: float, *kinds: type) -> _Survey:
    needs = [Need(kind, optional=True, gathered=True) for kind in kinds]
    captures = collect(
        registry, needs, Request("reclaim"), choose_target(), Runner(Limits(timeout))
    )
    resolver = Resolver(registry, captures.get)
    results = resolver.results(Leftovers) if Leftovers in kinds else []
    return _Survey(
        leftovers=[result for result in results if isinstance(result, Leftovers)],
        gaps=[r.reason for r in results if isinstance(r, Outcome) and r.state == "undetermined"],
        used_mib={
            device.label: device.used_mib
            for inventory in resolver.gather(Inventory)
            for device in inventory.devices
            if device.used_mib is not None
        },
        viewer=next(iter(resolver.gather(Viewer)), None),
    )


def _plan(
    survey: _Survey,
    targets: Sequence[Process],
    chosen: Sequence[Process],
    named: Sequence[int],
    yes: bool,
    screen: Screen,
) -> Iterator[list[str]]:
    def table(processes: Sequence[Process]) -> list[str]:
        rows = [
            [str(p.pid), p.user, action(p), p.cwd or "-", (p.command or p.name)[:80]]
            for p in processes
        ]
        return screen.table(["PID", "User", "Action", *_DETAILS], rows, beneath=_DETAILS)

    def action(process: Process) -> str:
        if process in chosen:
            return "end" if yes else "would end"
        return "leave: not yours" if process in targets else "leave: not named"

    for group in (group for group in survey.leftovers if group.processes):
        yield screen.prose(group.why) + table(group.processes)
    for process, doubt, workers in survey.suspects:
        if process in targets:
            yield screen.prose(f"Pid {process.pid} is a suspect: {doubt}.") + table(
                [process, *workers]
            )
        elif not named and survey.viewer:
            yield [
                *screen.prose(f"Suspect: {process.describe()}: {doubt}. Only if nobody needs it:"),
                screen.command(f"    {command_line([survey.viewer.reclaiming(process)])}"),
            ]

    notes = [f"Could not look everywhere: {gap}." for gap in survey.gaps]
    notes += dict.fromkeys(group.blind_spot for group in survey.leftovers if group.blind_spot)
    if not targets and survey.gaps:
        notes.append("Nothing was ended. Where it could not look, there may be leftovers.")
    elif not targets:
        notes.append(
            "Nothing is proven to be left over. `accel-doctor ps` shows who holds each device."
        )
    if len(chosen) < len(targets):
        notes.append("Other users' processes are ended only with --all-users, as root.")
    if chosen and not yes:
        notes.append("Nothing was changed. Add --yes to end them.")
    yield [row for note in notes for row in screen.prose(note)]


def _files_left(survey: _Survey, ended: list[int], screen: Screen) -> list[str]:
    from glob import glob

    known = (p for group in survey.leftovers for pid in ended for p in group.leaves.get(pid, ()))
    files = {pattern: found for pattern in known if (found := glob(f"/dev/shm/{pattern}"))}
    if not files:
        return []
    names = [word for pattern in files for word in ("-o", "-name", pattern)][1:]
    remove = ["find", "/dev/shm", "-maxdepth", "1", "(", *names, ")", "-delete"]
    first, *rest = (path for paths in files.values() for path in paths)
    more = f" and {len(rest)} more" if rest else ""
    return [
        *screen.prose(f"They left {first}{more}, which take memory until you remove them:"),
        screen.command(f"    {command_line([remove])}"),
    ]


def _freed(registry: Registry, timeout: float, before: dict[str, int]) -> list[str]:
    """Measures the memory again. A driver can take a moment to release that of a dead process."""
    for _ in range(_RELEASE_POLLS if any(before.values()) else 0):
        after = _survey(registry, timeout, Inventory).used_mib
        if not after:
            return ["The driver no longer answers, so the memory freed is unknown."]
        fell = [label for label in before if after.get(label, before[label]) < before[label]]
        if fell:
            return [
                f"{d}: {before[d] - after[d]} MiB freed, {after[d]} MiB still in use." for d in fell
            ]
        time.sleep(0.5)
    return ["No device memory was freed."] if before else []
