"""Lets any probe stream results from a child, and tells how such a child ended."""

from __future__ import annotations

from accel_doctor.engine.model import Json
from accel_doctor.engine.resources import resource


def child_script(source: str) -> str:
    """A script for `Context.run_examined` or `run_own`, in which `source` can call two functions.

    `tell(name, value)` puts a value under the capture's "values" at once, so that it survives a
    later hang or crash. `step(name, limit)` says what comes next, and whether the time limit for a
    "driver" or for an "import" applies to it.
    """
    prelude = resource("probes/children/prelude.py")
    return f"{prelude}\nrun(lambda: exec({source!a}, dict(tell=tell, step=step)))\n"


def child_failure(capture: Json) -> str | None:
    """None when a script ran to its end; else how it did not."""
    if capture["values"].get("finished"):
        return None
    detail = capture["detail"] or "it ended early"
    if capture["status"] == "failed" and (lines := capture["output"].strip().splitlines()):
        return f"{detail}: {lines[-1]}"
    return str(detail)
