"""Scripts that run in child interpreters: Python 3.6 and the standard library only.

Each is sent through `-c` behind `prelude.py`, so it imports the prelude for type checking only.
"""

from accel_doctor.engine.resources import resource


def script(*names: str) -> str:
    """The last name is the script's, and any before it are parts that it uses."""
    return "\n".join(resource(f"probes/children/{part}.py") for part in ("prelude", *names))
