"""The sockets on which a process listens. A fork has all those of its parent."""

from __future__ import annotations

import re
from typing import NamedTuple

from accel_doctor.probes import procfs
from accel_doctor.probes.files import link_target

# For each table in /proc/net: the state of a listener, and the column of its inode.
_TABLES = {
    **dict.fromkeys(("tcp", "tcp6"), (b"0A", 9)),
    **dict.fromkeys(("udp", "udp6"), (b"07", 9)),
    "unix": (b"00010000", 6),
}
# libcuda names its socket after the pid namespace and the pid of the process that starts it.
_CUDA = rb" @cuda-uvmfd-(\d{1,20})-(\d{1,9})@*$"
# A loader's worker hands over its batches through one of these.
_BATCHES = rb"listener-|/sock-"


class CudaSocket(NamedTuple):
    inode: int
    namespace: int
    pid: int


class Listeners(NamedTuple):
    cuda: list[CudaSocket]
    for_peers: bool  # it has one that another program could call


class SocketTables:
    """Reads the tables of each network namespace once."""

    def __init__(self) -> None:
        self._rows: dict[str, dict[int, bytes] | None] = {}

    def of(self, pid: int, is_worker: bool = False) -> Listeners | None:
        """None when that cannot be read."""
        try:
            targets = procfs.descriptors(pid).values()
        except OSError:
            return None
        inodes = {int(target[8:-1]) for target in targets if target.startswith("socket:[")}
        rows = self._listening(pid) if inodes else {}
        if rows is None:
            return None
        cuda, for_peers = [], False
        for inode in sorted(inodes & rows.keys()):
            if named := re.search(_CUDA, rows[inode]):
                cuda.append(CudaSocket(inode, int(named[1]), int(named[2])))
            elif not (is_worker and re.search(_BATCHES, rows[inode])):
                for_peers = True
        return Listeners(cuda, for_peers)

    def _listening(self, pid: int) -> dict[int, bytes] | None:
        network = link_target(f"/proc/{pid}/ns/net") or str(pid)
        if self._rows.get(network) is None:
            tables = {name: procfs.read_or_empty(pid, f"net/{name}") for name in _TABLES}
            rows = {
                int(fields[column]): row
                for name, (state, column) in _TABLES.items()
                for row in tables[name].splitlines()
                if len(fields := row.split()) > column
                if fields[3] == state and fields[column].isdigit()
            }
            self._rows[network] = rows if tables["unix"] else None
        return self._rows[network]
