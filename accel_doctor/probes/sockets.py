"""The sockets on which a process listens. A fork has all those of its parent.

psutil's net_connections() cannot serve here. It reads our network namespace, so a server in a
container would seem to have no socket, and it does not say whether a Unix socket listens.
"""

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
    accepts_callers: bool  # It has a listener that another program could call.
    # A worker's pipes, socket pairs and batch listener. Waiting on these does not make it a server.
    queues: frozenset[int] = frozenset()


class _Network(NamedTuple):
    listening: dict[int, bytes]  # Each listener's row, by its inode.
    unnamed: set[int]  # Unix sockets with no address. An accepted connection always has one.


class SocketTables:
    """Reads the tables of each network namespace once."""

    def __init__(self) -> None:
        self._networks: dict[str, _Network | None] = {}

    def listeners_of(self, pid: int, is_worker: bool = False) -> Listeners | None:
        """None when its descriptors or the tables cannot be read."""
        try:
            targets = procfs.descriptors(pid)
        except OSError:
            return None
        sockets = {
            number: int(target[8:-1])
            for number, target in targets.items()
            if target.startswith("socket:[")
        }
        network = self._network(pid) if sockets else _Network({}, set())
        if network is None:
            return None
        cuda, accepts_callers, batch_listeners = [], False, set()
        for inode in sorted(network.listening.keys() & sockets.values()):
            if named := re.search(_CUDA, network.listening[inode]):
                cuda.append(CudaSocket(inode, int(named[1]), int(named[2])))
            elif is_worker and re.search(_BATCHES, network.listening[inode]):
                batch_listeners.add(inode)
            else:
                accepts_callers = True
        if not is_worker:
            return Listeners(cuda, accepts_callers)
        queues = [number for number, target in targets.items() if target.startswith("pipe:")]
        for number, inode in sockets.items():
            if inode in batch_listeners or inode in network.unnamed:
                queues.append(number)
        return Listeners(cuda, accepts_callers, frozenset(queues))

    def _network(self, pid: int) -> _Network | None:
        namespace = link_target(f"/proc/{pid}/ns/net") or str(pid)
        if self._networks.get(namespace) is None:
            self._networks[namespace] = _read_network(pid)
        return self._networks[namespace]


def _read_network(pid: int) -> _Network | None:
    tables = {name: procfs.read_or_empty(pid, f"net/{name}") for name in _TABLES}
    network = _Network({}, set())
    for name, (state, column) in _TABLES.items():
        for row in tables[name].splitlines():
            if len(fields := row.split()) <= column or not fields[column].isdigit():
                continue
            if fields[3] == state:
                network.listening[int(fields[column])] = row
            elif name == "unix" and len(fields) == column + 1:
                network.unnamed.add(int(fields[column]))
    return network if tables["unix"] else None
