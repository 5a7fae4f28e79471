#!/usr/bin/env python3
"""Run a command on a simulated accelerator machine: simulate.py SCENARIO.json -- COMMAND..."""

from __future__ import annotations

import ctypes
import hashlib
import json
import os
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from scenario import Process, Scenario, require
from vendors import VENDORS

HERE = Path(__file__).resolve().parent
LIBC = ctypes.CDLL(None, use_errno=True)
CLONE_NEWNS, CLONE_NEWPID, PR_SET_PDEATHSIG = 0x20000, 0x20000000, 1
MS_BIND, MS_MOVE, MS_REC, MS_PRIVATE = 0x1000, 0x2000, 0x4000, 0x40000
SYS_PIDFD_SEND_SIGNAL, SYS_PIDFD_OPEN = 424, 434
LIBRARIES = {"libnvidia-ml.so.1": "NVML", "libcuda.so.1": "CUDA", "runtime-shim.so": "RUNTIME"}
MEMORY_DEVICES = {"null": 3, "zero": 5, "full": 7, "random": 8, "urandom": 9}
FAILURES = (OSError, ValueError, TypeError, subprocess.CalledProcessError)


def build() -> Path:
    """Compile the libraries and the holder once per version of the sources."""
    sources = b"".join((HERE / n).read_bytes() for n in ("simdriver.c", "holder.c", "simulate.py"))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "accel-sim")
    target = cache / hashlib.sha256(sources).hexdigest()[:16]
    if not target.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            out, cc = Path(scratch, "out"), [os.environ.get("CC", "cc"), "-O1", "-pthread"]
            out.mkdir()
            for name, part in LIBRARIES.items():
                link = f"-Wl,-Bsymbolic,-z,nodelete,-soname,{name}"
                flags = ["-shared", "-fPIC", f"-DSIM_{part}", link]
                subprocess.check_call([*cc, *flags, "-o", out / name, HERE / "simdriver.c", "-ldl"])
            subprocess.check_call([*cc, "-o", out / "holder", HERE / "holder.c", "-ldl"])
            with suppress(OSError):  # a parallel run got there first
                out.rename(target)
    return target


def check(result: int, what: str) -> None:
    if result:
        raise OSError(f"{what}: {os.strerror(ctypes.get_errno())}")


def mount(source: Path | str, target: Path | str, flags: int = 0, options: str = "") -> None:
    """Without flags, SOURCE is also the file system type."""
    name, path = os.fsencode(source), os.fsencode(target)
    check(LIBC.mount(name, path, name, ctypes.c_ulong(flags), options.encode()), f"mount {target}")


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")


def lay_out_dev(s: Scenario, dev: Path) -> None:
    dev.mkdir()
    mount("tmpfs", dev, options="mode=755")
    nodes = {name: (0o666, 1, minor) for name, minor in MEMORY_DEVICES.items()}
    nodes |= {"tty": (0o666, 5, 0), "ptmx": (0o666, 5, 2)}
    # Twins of /dev/zero: safe to open and map.
    for gpu in s.gpus if s.kernel_driver and s.nodes else []:
        nodes |= dict.fromkeys(node_names(s, gpu.minor), (int(s.node_mode, 8), 1, 5))
    if s.platform == "wsl":
        nodes["dxg"] = (0o666, 1, 5)
    if s.integrated:
        nodes["dri/renderD128"] = (0o660, 1, 5)
    for name, (mode, major, minor) in nodes.items():
        (dev / name).parent.mkdir(exist_ok=True)
        os.mknod(dev / name, stat.S_IFCHR, os.makedev(major, minor))
        shutil.chown(dev / name, group=s.node_group)
        os.chmod(dev / name, mode)
    for name, link in ("fd", ""), ("stdin", "/0"), ("stdout", "/1"), ("stderr", "/2"):
        (dev / name).symlink_to(f"/proc/self/fd{link}")
    now_us = int(time.monotonic() * 1e6)
    records = enumerate(["Linux is up", *s.kernel_log])
    write(dev / "kmsg", "\n".join(f"4,{n},{now_us},-;{line}" for n, line in records))
    (dev / "pts").mkdir()
    (dev / "shm").mkdir()
    mount("/dev/pts", dev / "pts", MS_BIND)
    mount("tmpfs", dev / "shm", options=f"size={s.shm_mib}m" if s.shm_mib else "")
    mount(dev, "/dev", MS_MOVE)


def node_names(s: Scenario, minor: int) -> list[str]:
    return [*VENDORS[s.vendor].control_nodes, VENDORS[s.vendor].node(minor)]


def write_card(folder: Path, vendor: int, device: int, kind: int) -> None:
    ids = {"vendor": f"{vendor:#06x}", "device": f"{device:#06x}", "class": f"{kind:#08x}"}
    for name, text in (ids | {"numa_node": "0", "irq": "0", "resource": ""}).items():
        write(folder / name, text)
    (folder / "config").write_bytes((vendor | device << 16 | kind << 72).to_bytes(64, "little"))


def lend_from_windows(root: Path) -> Path:
    """Add wsl/lib to a view of /usr/lib, and leave the real one as it is."""
    shutil.copytree(root / "lib", root / "lent/wsl/lib", symlinks=True)
    mount("overlay", "/usr/lib", options=f"lowerdir={root}/lent:/usr/lib")
    return Path("/usr/lib/wsl/lib")


def lay_out_kernel(s: Scenario) -> None:
    """Cover the host's PCI devices, modules and /proc/driver with the scenario's."""
    pci, proc, nvidia = Path("/sys/bus/pci"), Path("/proc/driver/nvidia"), s.vendor == "nvidia"
    for covered in pci if pci.exists() else pci.parent, "/sys/module", proc.parent:
        mount("tmpfs", covered, options="mode=755")
    (pci / "devices").mkdir(parents=True)
    version = s.kernel_driver if nvidia else None
    if version:
        for module in "nvidia", "nvidia_uvm":
            write(Path("/sys/module", module, "version"), version)
            write(Path("/sys/module", module, "initstate"), "live")
        banner = f"NVIDIA UNIX x86_64 Kernel Module  {version}  Mon Jan  6 12:00:00 UTC 2025"
        write(proc / "version", f"NVRM version: {banner}\nGCC version:  gcc version 12.2.0")
    vendor = VENDORS[s.vendor]
    if s.kernel_driver:
        write(Path("/sys/module", vendor.module, "initstate"), "live")
        (pci / "drivers" / vendor.module).mkdir(parents=True)
    if s.integrated:
        ids = (int(number, 16) for number in s.integrated.split(":"))
        write_card(pci / "devices/0000:00:02.0", *ids, 0x030000)
        (pci / "devices/0000:00:02.0/drm/renderD128").mkdir(parents=True)
    if s.platform == "jetson":
        mount("tmpfs", "/sys/devices", options="mode=755")
        write(Path("/sys/devices/soc0/family"), "Tegra")
    for gpu in s.gpus if s.platform == "linux" else []:
        folder = pci / "devices" / gpu.bus_id
        write_card(folder, vendor.pci_vendor, int(gpu.pci_device, 16), vendor.pci_class)
        if s.kernel_driver:
            (folder / "driver").symlink_to(f"../../drivers/{vendor.module}")
        if s.kernel_driver and vendor.card_node.startswith("dri/"):
            (folder / "drm" / Path(vendor.node(gpu.minor)).name).mkdir(parents=True)
        if version:
            facts = f"Model: \t\t {gpu.name}\nGPU UUID: \t {gpu.uuid}\nBus Type: \t PCIe\n"
            facts += f"Bus Location: \t {gpu.bus_id}\nDevice Minor: \t {gpu.minor}"
            write(proc / "gpus" / gpu.bus_id / "information", facts)


def hide_schedulers() -> None:
    """The host may be a cluster's login node, which the scenario's machine is not."""
    for folder in {*os.get_exec_path(), "/usr/local/bin", "/usr/bin"}:
        for tool in "sbatch", "qsub", "bsub":
            if os.path.isfile(path := Path(folder, tool)):
                mount("/dev/null", path, MS_BIND)


def install(s: Scenario, built: Path, root: Path) -> dict[str, str]:
    """Put the libraries in the loader's cache and the smi on PATH; return the environment."""
    env = os.environ | {"ACCEL_SIM_FILE": str(root / "scenario.txt")}
    shutil.copytree(built, root / "lib", copy_function=shutil.copy)
    (root / "lib").chmod(0o755)
    if not s.libraries:
        return env
    tool = VENDORS[s.vendor].tool
    for name in "smi.py", "layouts.py":
        shutil.copy(HERE / name, root / "lib")
    python = shutil.which("python3", path=os.defpath) or sys.executable  # one any user can run
    call = shlex.join([python, "-EsSB", str(root / "lib/smi.py"), s.vendor, s.cuda])
    write(root / "bin" / tool, f'#!/bin/sh\nexec {call} "$@"')
    (root / "bin" / tool).chmod(0o755)
    env["PATH"] = f"{root}/bin:{env.get('PATH', os.defpath)}"
    if s.vendor == "nvidia":
        for name in "libnvidia-ml.so", "libcuda.so":
            (root / "lib" / name).symlink_to(f"{name}.1")
        if Path("/var/cache/ldconfig").is_dir():  # ldconfig would rewrite the host's copy
            mount("tmpfs", "/var/cache/ldconfig")
        folder = lend_from_windows(root) if s.platform == "wsl" else root / "lib"
        subprocess.check_call(["/sbin/ldconfig", "-X", "-C", root / "ld.so.cache", folder])
        mount(root / "ld.so.cache", "/etc/ld.so.cache", MS_BIND)
        if s.runtime_shim:
            env["LD_PRELOAD"] = f"{root}/lib/runtime-shim.so {env.get('LD_PRELOAD', '')}".strip()
    return env


def end_later(pid: int, cleanup: ExitStack) -> None:
    """Through a pidfd, which cannot hit a recycled pid. conda's Python has no os.pidfd_open."""
    pidfd = LIBC.syscall(SYS_PIDFD_OPEN, pid, 0)
    require(pidfd >= 0, f"pidfd_open: {os.strerror(ctypes.get_errno())}")
    cleanup.callback(LIBC.syscall, SYS_PIDFD_SEND_SIGNAL, pidfd, int(signal.SIGKILL), None, 0)


def start_holder(s: Scenario, p: Process, root: Path, cleanup: ExitStack) -> list[int]:
    """Return the pid of the holder, of its parent (0 for an orphan), then of its workers."""
    program, cwd = root / "programs" / Path(p.argv[0]).name, root / "home" / p.cwd
    program.parent.mkdir(exist_ok=True)
    if not program.exists():
        shutil.copy(root / "lib/holder", program)
    if not os.path.isabs(p.cwd):
        cwd.mkdir(parents=True, exist_ok=True)
    names = node_names(s, s.gpus[p.gpu].minor)
    nodes = " ".join(f"/dev/{name}" for name in names if p.context or "uvm" not in name)
    knobs = {"WORKERS": p.workers, "ORPHAN": p.orphan, "IGNORE_TERM": p.ignore_sigterm}
    knobs |= {"KILLED": p.killed, "CUDA": p.context and s.vendor == "nvidia"}
    env = {"HOLD_NODES": nodes} | {f"HOLD_{key}": str(int(v)) for key, v in knobs.items()}
    parent = subprocess.Popen(
        p.argv, executable=program, env=env, cwd=cwd, user=p.uid, group=p.uid, extra_groups=[],
        stdout=subprocess.PIPE, start_new_session=True,
    )  # fmt: skip
    end_later(parent.pid, cleanup)
    pids = [int(word) for word in parent.stdout.read().split()] if parent.stdout else []
    require(pids, f"process {p.name!r} could not open its device nodes")
    for pid in pids[p.killed :]:
        end_later(pid, cleanup)
    if p.orphan:
        parent.wait()
    if p.killed and s.pid_namespace:  # as the namespace's init, reap it now
        os.waitpid(pids[0], 0)
    return [pids[0], 0 if p.orphan else parent.pid, *pids[1:]]


def supervise(child: int) -> int:
    """Pass signals on to CHILD and reap like init until it ends; return its shell status."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches COMMAND from the terminal
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda received, _: os.kill(child, received))
    while (ended := os.wait())[0] != child:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def run(s: Scenario, command: list[str], built: Path, root: Path) -> int:
    LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL if s.pid_namespace else signal.SIGTERM)
    check(LIBC.unshare(CLONE_NEWNS), "new mount namespace")
    mount("none", "/", MS_REC | MS_PRIVATE)
    if s.pid_namespace:
        mount("proc", "/proc")
    mount("tmpfs", root, options="mode=755")
    umask = os.umask(0o022)
    lay_out_dev(s, root / "dev")
    lay_out_kernel(s)
    hide_schedulers()
    env = install(s, built, root)
    with ExitStack() as cleanup:
        held = {p.name: start_holder(s, p, root, cleanup) for p in s.processes if not p.foreign_pid}
        write(root / "scenario.txt", s.as_text(held))
        facts = {
            k: {"pid": v[0], "parent": v[1] or None, "workers": v[2:]} for k, v in held.items()
        }
        env["ACCEL_SIM_PIDS"] = json.dumps(facts)
        os.umask(umask)
        child = subprocess.Popen(command, env=env)
        return supervise(child.pid)


def main(argv: list[str]) -> int:
    """Return COMMAND's exit status, or 125 if the rig itself failed."""
    try:
        require(len(argv) > 2 and argv[1] == "--", "usage: simulate.py SCENARIO.json -- COMMAND...")
        scenario = Scenario.load(Path(argv[0]))
        require(os.geteuid() == 0, "needs root, for namespaces and device nodes")
        built, root = build(), Path(tempfile.mkdtemp(prefix="accel-sim-"))
        with ExitStack() as outside:
            outside.callback(root.rmdir)  # only ever a mount point
            if scenario.pid_namespace:
                check(LIBC.unshare(CLONE_NEWPID), "new pid namespace")
            if child := os.fork():
                return supervise(child)
            outside.pop_all()
        return run(scenario, argv[2:], built, root)
    except FAILURES as error:
        print(f"simulate.py: {error}", file=sys.stderr)
        return 125


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
