"""Prints what pyproject.toml requires, so that no script keeps a second list.

    python -m tools.requirements [NAME...]

The run-time requirements come first, then the test requirements that have these names.
"""

from __future__ import annotations

import sys
from pathlib import Path

from packaging.requirements import Requirement

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PYPROJECT = Path(__file__).parents[1] / "pyproject.toml"


def requirements(*names: str) -> list[str]:
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    for_tests = project["optional-dependencies"]["test"]
    named = [line for line in for_tests if Requirement(line).name in names]
    return [*project["dependencies"], *named]


if __name__ == "__main__":
    print(*requirements(*sys.argv[1:]), sep="\n")
