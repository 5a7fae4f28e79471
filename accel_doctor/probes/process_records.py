"""Describes one process for a report."""

from __future__ import annotations

import os
import re
import sys

from accel_doctor.api import Context, Json, probe
from accel_doctor.knowledge.services import known_service
from accel_doctor.probes import processes, procfs
from accel_doctor.probes.files import link_target

_COMMAND_CHARACTERS = 2000


@probe("viewer")
def viewer(context: Context) -> Json:
    # The full path is needed, because sudo drops the PATH on which pipx put the command.
    script = os.path.abspath(sys.argv[0])
    doctor = [sys.executable, "-m", "accel_doctor"]
    if os.path.basename(script) == "accel-doctor":
        doctor = [script]
    elif os.path.abspath(__file__).startswith(script + os.sep):  # the zipapp
        doctor = [sys.executable, script]
    return {
        "uid": os.getuid() if sys.platform != "win32" else 0,
        "examined_pid": context.target.pid,
        "doctor": doctor,
    }


def record(process: procfs.Stat) -> Json | None:
    """None if the process has gone in the meantime."""
    pid = process.pid
    uid = processes.uid(pid)
    if uid is None:
        return None
    arguments = processes.arguments(pid)
    # Where the link is closed to us, psutil's exe() guesses a path and calls stat() on it. That
    # hangs if another user's job was started from a network mount that has since died.
    executable = link_target(f"/proc/{pid}/exe")
    # `python -m nvitop` and `python /usr/bin/nvitop` are named by a later word.
    words = [executable or "", *arguments[:3]]
    return {
        "pid": pid,
        "ppid": process.ppid,
        "started": process.started,
        "group": process.group,
        "uid": uid,
        "user": processes.user_name(pid, uid),
        "name": process.name,
        "age_s": processes.age_s(pid),
        "ancestors": processes.ancestors(pid),
        "executable": executable,
        "job": _job(pid),
        "service": known_service(process.name, *map(os.path.basename, words)),
        "forked": process.forked,
        "parent_is_origin": parent_is_origin(process) if process.forked else None,
        "private": _private_details(pid, arguments),
    }


def windows_record(pid: int) -> Json | None:
    """None if the process has gone or is closed to us.

    Windows has no uids, so our own account gets the viewer's 0 and any other gets -1.
    """
    owner = processes.ask(pid, lambda process: process.username())
    if not owner:
        return None
    is_ours = owner == processes.ask(os.getpid(), lambda process: process.username())
    return {
        "pid": pid,
        "ppid": processes.ask(pid, lambda process: process.ppid()) or 0,
        "started": 0,
        "group": 0,
        "uid": 0 if is_ours else -1,
        "user": owner.rpartition("\\")[2],
        "name": processes.ask(pid, lambda process: process.name()) or "?",
        "age_s": processes.age_s(pid),
        "executable": processes.ask(pid, lambda process: process.exe()),
        "private": _private_details(pid, processes.arguments(pid)),
    }


def _private_details(pid: int, arguments: list[str]) -> Json:
    # psutil keeps undecodable bytes as surrogates, which cannot be printed.
    command = os.fsencode(" ".join(arguments)).decode(errors="replace")
    cwd = processes.ask(pid, lambda process: process.cwd())
    return {"command": command[:_COMMAND_CHARACTERS], "cwd": cwd or None}


def parent_is_origin(process: procfs.Stat) -> bool | None:
    """Whether a forked process still has the parent that forked it. None when that is unknown.

    A parent pid of 1 proves nothing either way. A trainer can be a container's first process,
    and an orphan can be adopted by a subreaper with another pid.
    """
    if not process.ppid or not process.stack:
        return None
    parent = procfs.stat(process.ppid)
    if not parent:
        return False
    if processes.is_zombie(parent.pid):
        return None
    if parent.stack:
        return parent.stack == process.stack
    # We may read the child but not its parent. Unless both run one command, they are unrelated.
    return None if processes.have_same_command(parent.pid, process.pid) else False


def _job(pid: int) -> str | None:
    """The Slurm job or container that it runs in. psutil does not know cgroups."""
    cgroups = procfs.read_or_empty(pid, "cgroup").decode(errors="replace")
    if slurm := re.search(r"slurm.*?/job_(\d+)", cgroups):
        return f"Slurm job {slurm[1]}"
    variables = processes.ask(pid, lambda process: process.environ()) or {}
    if slurm := re.match(r"\d+", variables.get("SLURM_JOB_ID", "")):
        return f"Slurm job {slurm[0]}"
    container = re.search(r"(?:docker|containerd|crio|libpod|kubepods).*?([0-9a-f]{64})", cgroups)
    return f"container {container[1][:12]}" if container else None
