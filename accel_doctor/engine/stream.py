"""Reads a child's output, and splits it into frames and plain text as it arrives."""

from __future__ import annotations

import ast
import threading
import time
from contextlib import suppress
from typing import IO, Any

from accel_doctor.engine.model import Json

FRAME = b"@@accel-doctor@@ "
_MAX_LINE_BYTES = 1_000_000
_MAX_FRAMES = 20_000


class Stream:
    def __init__(self, limit: str, keep_bytes: int, until_finished: bool = False) -> None:
        self.limit, self.limit_began = limit, time.monotonic()
        self.ended = threading.Event()
        self.finished = False
        self._until_finished = until_finished
        self._keep_bytes = keep_bytes
        self._step: str | None = None
        self._values: list[tuple[str, Any]] = []
        self._text = bytearray()

    def read(self, pipe: IO[bytes]) -> None:
        with pipe:
            while not self.finished and (line := pipe.readline(_MAX_LINE_BYTES)):
                text, framed, payload = line.partition(FRAME)
                self._text += text
                del self._text[: -self._keep_bytes]
                if framed and len(self._values) < _MAX_FRAMES:
                    self._take(payload)
        self.ended.set()

    def _take(self, payload: bytes) -> None:
        with suppress(ValueError, SyntaxError, TypeError):
            kind, name, value = ast.literal_eval(payload.decode("ascii"))
            if kind == "tell":
                self._values.append((name, value))
                self.finished = self._until_finished and name == "finished"
                return
            self._step = name
            # Driver calls count against one deadline; each import gets its own.
            if not value == self.limit == "driver":
                self.limit_began = time.monotonic()
                self.limit = value

    def capture(self, status: str, detail: str) -> Json:
        values: Json = {}
        for path, value in list(self._values):
            *parents, key = path.split("/")
            node = values
            for parent in parents:
                node = node.setdefault(parent, {})
            node[key] = value
        output = bytes(self._text).decode(errors="replace")
        if len(self._text) == self._keep_bytes:  # half a line may be half a secret
            output = output.partition("\n")[2]
        step = None if status == "ok" else self._step
        ending = {"status": status, "detail": detail, "step": step}
        return {**ending, "values": values, "output": output.strip("\n")}
