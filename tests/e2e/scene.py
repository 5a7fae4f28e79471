"""Starts real processes that hold /dev/nvidia0, one job for each shape in argv.

It prints the pids that stay alive in each. It runs inside the simulated machine, whose pid
namespace ends them all.
"""

import ctypes
import json
import mmap
import multiprocessing
import os
import select
import signal
import socket
import socketserver
import sys
import time
from multiprocessing import connection, resource_sharer

KEPT = []
SHAPES = {}


def shape(count):
    """Declares a job that leaves this many processes. It starts as a daemon does."""

    def declare(function):
        SHAPES[function.__name__.replace("_", "-")] = function, count
        return function

    return declare


def open_device():
    return os.open("/dev/nvidia0", os.O_RDWR)


def start_cuda():
    node, server = open_device(), socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    server.bind(f"\0cuda-uvmfd-{os.stat('/proc/self/ns/pid').st_ino}-{os.getpid()}\0")
    server.listen()
    KEPT.append(server)
    return node


def listen():
    KEPT.append(socket.create_server(("127.0.0.1", 0)))
    return KEPT[-1]


def listen_on_a_name():
    KEPT.append(server := socket.socket(socket.AF_UNIX))
    server.bind(f"\0scene-{os.urandom(8).hex()}"), server.listen()
    return server


def rename(name):
    ctypes.CDLL(None).prctl(15, name, 0, 0, 0)


def ready():
    os.write(WRITER, b"%9d" % os.getpid())


def idle(period=600):
    ready()
    while True:
        time.sleep(period)


def fork(work=idle, count=1):
    for _ in range(count):
        if not (pid := os.fork()):
            work()
            os._exit(0)
    return pid


def detach(work=idle, count=1):
    os.waitpid(fork(lambda: fork(work, count)), 0)


def in_a_pool(work):
    """As a child of multiprocessing, which is what a loader's worker is too."""
    multiprocessing.get_context("fork").Process(target=lambda: (ready(), work())).start()


def die():
    os.kill(os.getpid(), signal.SIGKILL)


# Leaks.


@shape(1)
def killed():
    start_cuda(), fork(), die()


@shape(2)
def killed_without_a_socket():
    open_device(), fork(count=2), die()


@shape(2)
def killed_with_grandchildren():
    start_cuda(), fork(lambda: (fork(), idle())), die()


@shape(1)
def killed_rank():
    start_cuda(), listen(), fork(), die()


@shape(1)
def killed_rank_asleep_as_in_python_3_10():
    start_cuda(), listen(), fork(lambda: (ready(), select.select([], [], [], 600))), die()


@shape(1)
def killed_rank_with_a_polling_worker():
    start_cuda(), listen()
    queue = multiprocessing.get_context("fork").Queue()
    in_a_pool(lambda: queue.get(timeout=600)), die()


@shape(2)
def killed_rank_with_workers_on_pipes():
    start_cuda(), listen()
    first, second = multiprocessing.Pipe()
    in_a_pool(first.recv), in_a_pool(lambda: second.poll(600)), die()


@shape(1)
def killed_rank_with_a_worker_that_offers_a_batch():
    start_cuda(), listen()
    in_a_pool(lambda: (resource_sharer.DupFd(0), time.sleep(600))), die()


@shape(1)
def killed_mapped_only():
    node = start_cuda()
    ctypes.CDLL(None).mmap(None, 4096, mmap.PROT_READ, mmap.MAP_PRIVATE, node, 0)
    os.close(node), fork(), die()


@shape(1)
def killed_hostile_name():
    rename(b"a\n\x1b[2J) Z 1"), killed()


@shape(1)
def killed_stubborn():
    signal.signal(signal.SIGTERM, signal.SIG_IGN), killed()


@shape(2)
def gloo_rank():
    """A real rank and its real loader, whose workers are stuck in the dataset."""
    import torch

    class Stuck(torch.utils.data.IterableDataset):
        def __iter__(self):
            os.write(started[1], b".")
            idle()

    started = os.pipe()
    start_cuda()
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", "tcp://127.0.0.1:0", rank=0, world_size=1)
    KEPT.append(
        iter(torch.utils.data.DataLoader(Stuck(), num_workers=2, multiprocessing_context="fork"))
    )
    os.read(started[0], 1), os.read(started[0], 1), die()


# Healthy jobs, and what cannot be told from one.


@shape(1)
def daemon():
    open_device(), idle()


@shape(1)
def daemon_with_cuda():
    start_cuda(), idle()


@shape(3)
def daemon_with_children():
    open_device(), fork(count=2), idle()


@shape(3)
def daemon_with_a_pool():
    open_device()
    KEPT.append(multiprocessing.get_context("fork").Pool(2, ready))
    idle()


@shape(2)
def two_daemons_of_one_launcher():
    fork(daemon, count=2)


@shape(3)
def trainer_with_detached_helpers():
    start_cuda(), detach(count=2), idle()


@shape(3)
def trainer_whose_helpers_have_no_socket():
    start_cuda(), detach(lambda: (KEPT.pop().close(), idle()), count=2), idle()


@shape(2)
def daemon_with_a_detached_helper():
    open_device(), detach(), idle()


@shape(2)
def daemon_that_never_reaps_its_double_fork():
    open_device()
    os.waitid(os.P_PID, fork(fork), os.WEXITED | os.WNOWAIT)
    idle()


@shape(1)
def daemonised_after_starting_cuda():
    start_cuda(), fork(lambda: (os.setsid(), fork()))


@shape(2)
def server_whose_master_died():
    start_cuda()
    server = listen()
    fork(lambda: (ready(), server.accept()), count=2), die()


@shape(1)
def unix_server_whose_master_died():
    start_cuda()
    server = listen_on_a_name()
    fork(lambda: (ready(), server.accept())), die()


@shape(1)
def selecting_server_whose_master_died():
    start_cuda()
    server = listen()
    fork(lambda: (ready(), select.select([server], [], []))), die()


@shape(1)
def pool_server_whose_master_died():
    start_cuda()
    in_a_pool(listen().accept), die()


@shape(1)
def polling_pool_server_whose_master_died():
    start_cuda()
    server = socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler)
    in_a_pool(lambda: server.serve_forever(600)), die()


@shape(1)
def pool_server_that_also_polls_a_queue():
    start_cuda()
    sources = [os.pipe()[0], listen()]
    in_a_pool(lambda: connection.wait(sources)), die()


@shape(1)
def unix_pool_server_whose_master_died():
    start_cuda()
    in_a_pool(listen_on_a_name().accept), die()


@shape(1)
def unix_pool_server_with_a_quiet_caller():
    start_cuda()
    server, caller = listen_on_a_name(), socket.socket(socket.AF_UNIX)
    caller.connect(server.getsockname())
    in_a_pool(lambda: server.accept()[0].recv(1)), die()


@shape(1)
def udp_pool_server_whose_master_died():
    start_cuda()
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("127.0.0.1", 0))
    in_a_pool(lambda: server.recv(1)), die()


@shape(2)
def idle_and_busy_forks():
    start_cuda(), fork(), fork(lambda: idle(0.05)), die()


@shape(1)
def nohup():
    os.set_inheritable(open_device(), True)
    ready()
    os.execvp("sleep", ["sleep", "600"])


@shape(1)
def service():
    rename(b"nvidia-persiste"), killed()


@shape(1)
def torch_process_on_an_event():
    """It catches the signals that a loader's worker does."""
    import faulthandler

    import torch  # noqa: F401

    def wait(event):
        faulthandler.enable()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        ready(), event.wait()

    context = multiprocessing.get_context("fork")
    context.Process(target=wait, args=(context.Event(),)).start()


def start(name):
    work, count = SHAPES[name]

    def launch():
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDWR), 1)
        os.dup2(1, 2)
        os.write(JOBS[1], b"%9d" % fork(work))

    os.waitpid(fork(launch), 0)
    job = int(os.read(JOBS[0], 9))
    pids = sorted(int(os.read(READER, 9)) for _ in range(count))
    while job not in pids and os.path.exists(f"/proc/{job}"):
        time.sleep(0.01)
    return pids


if __name__ == "__main__":
    (READER, WRITER), JOBS = os.pipe(), os.pipe()
    print(json.dumps({name: start(name) for name in sys.argv[1:]}))
