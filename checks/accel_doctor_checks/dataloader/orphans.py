"""dataloader.orphans: workers of a killed run are still alive."""

from __future__ import annotations

from accel_doctor.api import Outcome, Rule, Verdicts, check, parser
from accel_doctor.facts.loaders import Loaders, Member
from accel_doctor.facts.processes import Leftovers, Suspect, Viewer
from accel_doctor_checks.common.reclaim_fixes import reclaim_fix
from accel_doctor_checks.common.wording import counted, duration, size

RULE = Rule(
    "dataloader.orphans",
    "Workers of a killed run are still alive",
    symptom="Memory stays taken and dataset files stay open after training was killed.",
    cause="Paddle's workers never notice that their trainer is gone. torch's do not under "
    "forkserver, when stuck in __getitem__, or when blocked on a full pipe.",
    fix="`accel-doctor reclaim` shows them, and ends them with --yes.",
    ignore_when="You are about to debug those processes.",
    sources="Measured with torch 2.13 and Paddle 3.3.",
)
_WHY = (
    "These are data-loader workers that no live trainer feeds, and that do not end by themselves."
)
_DOUBT = "like a worker with no trainer, but it may be a job in its own right"
_MOST_SHOWN = 16


@parser()
def leftovers(loaders: Loaders) -> Leftovers:
    shm_files = {orphan.process.pid: tuple(orphan.shm_patterns) for orphan in loaders.orphans}
    processes = tuple(orphan.process for orphan in loaders.orphans)
    suspects = tuple(Suspect(process, _DOUBT) for process in loaders.suspects)
    return Leftovers(processes, _WHY, _blind_spot(loaders), shm_files, suspects)


@check(RULE, ("run", "dataloader"))
def on_this_machine(loaders: Loaders, viewer: Viewer) -> Verdicts:
    if not loaders.orphans:
        if gap := _blind_spot(loaders):
            yield Outcome.undetermined(gap)
        return
    processes = [orphan.process for orphan in loaders.orphans]
    held = sum(orphan.pss_mib or 0 for orphan in loaders.orphans)
    summary = f"A run that has ended left {counted(len(processes), 'data-loader worker')} behind"
    yield RULE.warning(
        f"{summary}, holding {size(held)}." if held else f"{summary}.",
        [_WHY, *map(_line, loaders.orphans[:_MOST_SHOWN])],
        reclaim_fix(processes, viewer),
    ).about(process.pid for process in processes)


def _blind_spot(loaders: Loaders) -> str:
    if loaders.hidden:
        return "Other users' processes are hidden from you."
    if pids := ", ".join(map(str, loaders.unknown[:_MOST_SHOWN])):
        return f"It cannot be told whether these are workers that have a trainer: {pids}."
    return ""


def _line(orphan: Member) -> str:
    parts = [orphan.process.describe(), f"started {duration(orphan.process.age_s)} ago"]
    if orphan.pss_mib:
        parts.append(size(orphan.pss_mib))
    if orphan.files:
        parts.append(f"holds {', '.join(orphan.files)}")
    parts += [f"left /dev/shm/{pattern}" for pattern in orphan.shm_patterns]
    return ", ".join(parts)
