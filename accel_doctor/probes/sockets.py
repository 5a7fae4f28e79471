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
    # A worker's pipes, socket pairs and listener for batches: it serves nobody by waiting on them.
    queues: frozenset[int] = frozenset()


class _Network(NamedTuple):
    listening: dict[int, bytes]  # each listener's row, by its inode
    unnamed: set[int]  # Unix sockets with no address; an accepted connection always has one


class SocketTables:
    """Reads the tables of each network namespace once."""

    def __init__(self) -> None:
        self._networks: dict[str, _Network | None] = {}

    def of(self, pid: int, is_worker: bool = False) -> Listeners | None:
        """None when that cannot be read."""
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
        cuda, for_peers, for_batches = [], False, set()
        for inode in sorted(network.listening.keys() & sockets.values()):
            if named := re.search(_CUDA, network.listening[inode]):
                cuda.append(CudaSocket(inode, int(named[1]), int(named[2])))
            elif is_worker and re.search(_BATCHES, network.listening[inode]):
                for_batches.add(inode)
            else:
                for_peers = True
        if not is_worker:
            return Listeners(cuda, for_peers)
        queues = [number for number, target in targets.items() if target.startswith("pipe:")]
        for number, inode in sockets.items():
            if inode in for_batches or inode in network.unnamed:
                queues.append(number)
        return Listeners(cuda, for_peers, frozenset(queues))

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
