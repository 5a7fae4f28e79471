"""The one place that starts children: it owns their deadlines, their output and their end."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from accel_doctor.engine.limits import Limits
from accel_doctor.engine.model import Json
from accel_doctor.engine.stream import Stream
from accel_doctor.engine.target import Account

_POLL_S = 0.05


class Runner:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._children: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()
        self._closed = False
        self._started_ahead: dict[tuple[object, ...], subprocess.Popen[bytes]] = {}
        self._to_reap: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
        for child in self._to_reap:
            _reap(child)

    def start_ahead(
        self, argv: Sequence[str], env: Mapping[str, str], account: Account | None = None
    ) -> None:
        """Start a slow script early. A later `run` with the same arguments takes it over.

        That `run` returns at the script's last frame, and the `with` block waits for its exit:
        the kernel frees a large process while the report is made.
        """
        with suppress(OSError):  # `run` tries again, and reports it
            self._started_ahead[_child_key(argv, env, account)] = self._start(argv, env, account)

    def run(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        account: Account | None = None,
        limit: str = "start",
        keep_bytes: int = 4000,
    ) -> Json:
        """Run a child to its end or its deadline, and return what it said.

        `status` is ok, failed, crashed, timeout or not-started. `values` and `step` come from
        the child's frames, and `output` is the last `keep_bytes` of everything else.
        """
        ahead = self._started_ahead.pop(_child_key(argv, env, account), None)
        try:
            child = ahead or self._start(argv, env, account)
        except OSError as error:
            return Stream(limit, keep_bytes).capture("not-started", error.strerror or str(error))
        stream, began = Stream(limit, keep_bytes, until_finished=bool(ahead)), time.monotonic()
        threading.Thread(target=stream.read, args=(child.stdout,), daemon=True).start()
        try:
            code = self._wait(child, stream)
        finally:
            self._end(child, reap_later=stream.finished)
        if code is None:
            self.limits.driver_hung |= stream.limit == "driver"
            return stream.capture("timeout", f"no answer in {time.monotonic() - began:.0f} s")
        stream.ended.wait(0.5)
        if code < 0:
            return stream.capture("crashed", f"killed by {_signal_name(-code)}")
        return stream.capture("failed", f"exit status {code}") if code else stream.capture("ok", "")

    def close(self) -> None:
        """End every child and start no more."""
        with self._lock:
            self._closed = True
        for child in list(self._children):
            self._end(child)

    def _start(
        self, argv: Sequence[str], env: Mapping[str, str], account: Account | None
    ) -> subprocess.Popen[bytes]:
        credentials: dict[str, Any] = {}
        if account:
            credentials = {
                "user": account.uid,
                "group": account.gid,
                "extra_groups": account.groups,
            }
        with self._lock:
            if self._closed:
                raise OSError("the run is over")
            child = subprocess.Popen(
                argv,
                env=_without_current_folder(env),
                stdin=subprocess.PIPE,  # The prelude ends a script when this pipe closes.
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **credentials,
            )
            self._children.add(child)
        return child

    def _wait(self, child: subprocess.Popen[bytes], stream: Stream) -> int | None:
        # A grandchild can keep the pipe open, so the child's own exit is checked too.
        while time.monotonic() < self.limits.for_step(stream.limit, stream.limit_began):
            ended = stream.ended.wait(_POLL_S)
            if stream.finished:
                return 0
            with suppress(subprocess.TimeoutExpired):
                return child.wait(_POLL_S if ended else 0)
        return child.poll()

    def _end(self, child: subprocess.Popen[bytes], reap_later: bool = False) -> None:
        with self._lock:
            if child not in self._children:
                return
            self._children.remove(child)
            with suppress(OSError):
                if sys.platform == "win32":
                    child.kill()
                else:
                    os.killpg(child.pid, signal.SIGKILL)
        if reap_later:
            self._to_reap.append(child)
        else:
            _reap(child)


def _without_current_folder(env: Mapping[str, str]) -> Mapping[str, str]:
    """An empty item of PYTHONPATH is the current folder, whose files would run as Python starts."""

    def is_here(entry: str) -> bool:
        try:
            return os.path.samefile(entry or ".", ".")
        except OSError:
            return False

    # A current folder that holds torch itself stays on the path, since that torch is examined.
    if "PYTHONPATH" not in env or os.path.isfile("torch/version.py"):
        return env
    entries = env["PYTHONPATH"].split(os.pathsep)
    return {**env, "PYTHONPATH": os.pathsep.join(e for e in entries if not is_here(e))}


def _child_key(
    argv: Sequence[str], env: Mapping[str, str], account: Account | None
) -> tuple[object, ...]:
    return tuple(argv), frozenset(env.items()), account


def _reap(child: subprocess.Popen[bytes]) -> None:
    # A process stuck in a driver outlives SIGKILL, so we soon walk away.
    with suppress(subprocess.TimeoutExpired):
        child.wait(0.2)
    if child.stdin:
        child.stdin.close()


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"
