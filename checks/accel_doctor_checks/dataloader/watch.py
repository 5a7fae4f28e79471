"""What `--watch` saw: growth, kills and deaths."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import Section, chart, view
from accel_doctor.facts.loaders import Watch
from accel_doctor_checks.common.wording import size


@view(commands=("dataloader",))
def charts(watch: Watch) -> Iterator[Section]:
    rows = [
        [
            "trainer" if t.pid == t.trainer else "worker",
            str(t.pid),
            size(mib[0]),
            size(mib[-1]),
            chart(mib),
        ]
        for t in watch.tracks
        if (mib := [value for _, value in t.charged or t.allocated])
    ]
    heading = f"Heap over {watch.seconds:.0f} s, with shared pages split among their users:"
    yield Section([heading] if rows else [], ["Role", "PID", "From", "To", "Chart"], rows)
