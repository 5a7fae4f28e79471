"""What a probe is given: the request, the examined environment, and a way to start children."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Optional

from accel_doctor.engine.model import Json
from accel_doctor.engine.runner import Runner
from accel_doctor.engine.target import Account, Target, find_program

# Looking changes nothing: no bytecode in the user's packages, no kernel cache in their home.
_LEAVE_NO_TRACE = {"PYTHONDONTWRITEBYTECODE": "1", "CUDA_CACHE_DISABLE": "1"}
# Under MPS, a mere cuInit starts a server, or waits for that of another user to end.
BYPASS_MPS = {"CUDA_MPS_PIPE_DIRECTORY": "/nonexistent"}
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

Child = tuple[Sequence[str], Mapping[str, str], Optional[Account]]


def examined_child(
    target: Target, source: str, *args: str, env: Mapping[str, str] | None = None
) -> Child:
    env = {**(target.env if env is None else env), **_LEAVE_NO_TRACE}
    return [target.python, "-c", source, *args], env, target.account


def own_child(
    target: Target, source: str, *args: str, env: Mapping[str, str] | None = None
) -> Child:
    env = {**(target.env if env is None else env), **_LEAVE_NO_TRACE, **BYPASS_MPS}
    return [sys.executable, "-ISB", "-c", source, *args], env, target.account


class Request(NamedTuple):
    """What the user asked for."""

    command: str = "run"
    depth: Literal["quick", "default", "deep"] = "default"
    expect_devices: int | None = None
    pid: int | None = None
    watch_s: float | None = None
    workers: int | None = None
    batch_mib: float | None = None
    prefetch: int = 2
    path: str | None = None  # the dataset, checkpoint or script
    nodes: int | None = None
    launcher: Json | None = None  # the launcher in a wrapped job, and its options
    hardware: bool = False  # only driver, devices and fabric are examined
    expect_idle: bool = False


class Progress:
    """What a long probe shows while it works. If it `can_stop`, Ctrl-C asks it for its results."""

    def __init__(self) -> None:
        self.lines: dict[str, Sequence[str]] = {}
        self.can_stop = False
        self.stop = False


class Context(NamedTuple):
    request: Request
    target: Target
    runner: Runner
    progress: Progress

    def which(self, program: str) -> str | None:
        """Look on the examined PATH and then in the system's folders, never in the current one."""
        folders = f"{self.target.env.get('PATH', '')}{os.pathsep}{_SYSTEM_PATH}".split(os.pathsep)
        return find_program(program, folders)

    def run_tool(self, argv: Sequence[str], keep_bytes: int = 64_000, limit: str = "start") -> Json:
        """Run a program in the examined environment. Pass limit="driver" if it calls a driver."""
        env = {**self.target.env, **_LEAVE_NO_TRACE, "LC_ALL": "C"}
        return self.runner.run(argv, env, self.target.account, limit, keep_bytes)

    def run_examined(self, source: str, *args: str, env: Mapping[str, str] | None = None) -> Json:
        """Run a script in the examined interpreter."""
        return self.runner.run(*examined_child(self.target, source, *args, env=env))

    def run_own(self, source: str, *args: str, env: Mapping[str, str] | None = None) -> Json:
        """Run a script in our interpreter, which works even when the examined one does not."""
        argv, env, account = own_child(self.target, source, *args, env=env)
        capture = self.runner.run(argv, env, account)
        if capture["values"] or capture["step"] or capture["status"] == "timeout":
            return capture
        if self.target.account:
            # That user cannot read our install. As root, take only what selects devices.
            selectors = {k: v for k, v in env.items() if k.endswith(("_DEVICES", "_DEVICE_ORDER"))}
            own = {k: v for k, v in os.environ.items() if not k.endswith(("_DEVICES", "_ORDER"))}
            return self.runner.run(argv, {**own, **selectors, **_LEAVE_NO_TRACE, **BYPASS_MPS})
        return capture
