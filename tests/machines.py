"""Captures of a healthy machine, written here, with one method for each way to change it."""

import copy
from functools import cache
from pathlib import Path

from accel_doctor.cli.examine import is_about_hardware, load_registry
from accel_doctor.cli.triage import ticket_captures
from accel_doctor.report.build import build_report
from tests.reports import Report
from tests.support import binaries, compilers, networks, pythons

DATA = Path(__file__).parent / "data"
SHARED = Path(__file__).parents[2] / "shared"
PREFIX = "/home/mei/venv"
SITE = f"{PREFIX}/lib/python3.11/site-packages"
SYSTEM = "/usr/lib/x86_64-linux-gnu"
MODELS = {
    "A100": ("NVIDIA A100-SXM4-80GB", (8, 0)),
    "4090": ("NVIDIA GeForce RTX 4090", (8, 9)),
    "5090": ("NVIDIA GeForce RTX 5090", (12, 0)),
    "1080": ("NVIDIA GeForce GTX 1080", (6, 1)),
    "V100": ("Tesla V100-SXM2-32GB", (7, 0)),
    "T4": ("Tesla T4", (7, 5)),
    "K80": ("Tesla K80", (3, 7)),
}
CUDA_13_ARCHS = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120"
CUDA_12_ARCHS = "sm_50 sm_60 sm_70 sm_75 sm_80 sm_86 sm_90"
HEALTHY_READINGS = {
    "ecc_volatile": 0,
    "ecc_aggregate": 0,
    "remapped_rows": [0, 0, 0, 0],
    "recovery_action": 0,
    "utilization": 0,
    "temperature": 35,
    "clock_events": [1],
    "nvlinks": [1] * 12,
    "pcie_width": 16,
    "pcie_max_width": 16,
    "pcie_generation": 4,
    "pcie_max_generation": 4,
}
registry = cache(load_registry)


def uuid(number):
    return f"GPU-{number + 1}f1c9a52-7be4-4d10-9c66-0a5d2e81b7f{number}"


def child(status="ok", detail="", step=None, output="", **values):
    values = {**values, "finished": True} if status == "ok" else values
    return {"status": status, "detail": detail, "step": step, "values": values, "output": output}


def skipped(outcome="not-applicable"):
    return {"unavailable": {"outcome": outcome, "reason": "not asked for"}}


def process(pid, **fields):
    return {
        "pid": pid, "ppid": 1, "ancestors": [1], "started": pid, "group": pid, "uid": 1001,
        "user": "bob", "name": "python", "age_s": 600, "nodes": ["/dev/nvidia0", "/dev/nvidiactl"],
        **fields,
    }  # fmt: skip


def room(used_mib=8000, limit_mib=64000, shm_mib=32000, shm_free_mib=None, oom_kills=0):
    return {
        "bounds": [
            {"source": "cgroup v2", "limit_mib": limit_mib, "used_mib": used_mib, "scope": 1}
        ],
        "shm": {
            "total_mib": shm_mib,
            "free_mib": shm_mib if shm_free_mib is None else shm_free_mib,
        },
        "cpus": 32,
        "oom_kills": oom_kills,
    }


def disk(path, *roles, total_mib=500_000, free_mib=200_000, **fields):
    return {"path": path, "roles": [*roles], "total_mib": total_mib, "free_mib": free_mib, **fields}


def filled(path, *roles, free_mib=0, **fields):
    """For `Machine.ran(disks=...)`: a disk that was half free when the job started."""
    before = disk(path, *roles, **fields)
    before["free_mib"] = before["total_mib"] / 2
    return {"before": before, "fullest": {**before, "free_mib": free_mib}}


def judge(captures, command=None, ignored=()):
    command = command or captures.get("request", {}).get("command", "run")
    checks, views = registry().parts_of(command, *(["triage"] if "job" in captures else []))
    if captures.get("request", {}).get("hardware"):
        checks = [check for check in checks if is_about_hardware(check.rule)]
    return Report(build_report(registry(), captures, checks, views, ignored))


class Machine:
    def __init__(self, *models, driver="580.95.05", cuda=13000):
        models = models or ("A100", "A100")
        buses = [f"0000:{0x17 + 0x20 * n:02x}:00.0" for n in range(len(models))]
        gpus = {
            str(n): {
                "name": MODELS[model][0],
                "capability": MODELS[model][1],
                "uuid": uuid(n),
                "bus_id": "0000" + buses[n].upper(),
                "minor": n,
                "compute_mode": 0,
                "memory": {"total": 80 << 30, "free": 79 << 30, "reserved": 1 << 30},
                "compute": [],
                "graphics": [],
                **copy.deepcopy(HEALTHY_READINGS),
                "done": True,
            }
            for n, model in enumerate(models)
        }
        nodes = ["nvidiactl", "nvidia-uvm", *(f"nvidia{n}" for n in gpus)]
        system = {"init": True, "driver_version": driver, "cuda_version": cuda, "count": len(gpus)}
        interpreter = {
            "executable": f"{PREFIX}/bin/python",
            "version": "3.11.7",
            "implementation": "cpython",
            "bits": 64,
            "prefix": PREFIX,
            "in_venv": True,
            "externally_managed": False,
            "path": [SITE],
            "modules": {"pip": f"{SITE}/pip/__init__.py"},
        }
        self.captures = {
            "request": {"command": "run", "depth": "default", "expect_devices": None},
            "environment": {"variables": {}, "pid": None},
            "host": {
                "system": "linux",
                "machine": "x86_64",
                "kernel_version": "6.8.0-45-generic",
                "os_release": ["ID=ubuntu"],
                "libc_version": "glibc 2.39",
                "user": "mei",
            },
            "pci": {
                "devices": [
                    {
                        "address": bus,
                        "vendor": "0x10de",
                        "device": "0x20b2",
                        "class": "0x030200",
                        "driver": "nvidia",
                    }
                    for bus in buses
                ]
            },
            "nvidia_kernel": {
                "banner": "",
                "module_version": driver,
                "uvm_loaded": True,
                "module_on_disk": True,
                "nodes": [
                    {
                        "path": f"/dev/{name}",
                        "mode": "666",
                        "group": "root",
                        "allowed": True,
                        "accessible": True,
                    }
                    for name in nodes
                ],
            },
            "nvml": child(
                system=system, gpus=gpus, libraries=[f"{SYSTEM}/libnvidia-ml.so.{driver}"]
            ),
            "libcuda": child(
                libraries=[f"{SYSTEM}/libcuda.so.{driver}"], cuda_version=cuda, init=0
            ),
            "driver_offers": {"offers": []},
            "kernel_log": {"lines": [], "clock_s": 1_000_000},
            "python": {
                "path": f"{PREFIX}/bin/python",
                "chosen_by": "VIRTUAL_ENV",
                **child(python=interpreter),
            },
            "packages": {"packages": {}, "made_by_uv": False, "conda_packages": None},
            "toolkits": {"found": []},
            "viewer": {"uid": 1000, "examined_pid": None, "doctor": ["accel-doctor"]},
            "holders": {
                "processes": [],
                "unseen": [],
                "scanned": True,
                "denied": 0,
                "hidden": False,
            },
            "vendors": {},
            "room": room(),
            "disks": {"disks": [disk("/home/mei/project", "working", "temporary", "cache")]},
            "loaders": {"jobs": [], "orphans": [], "unknown": [], "hidden": False},
            **{name: skipped() for name in ("watch", "images", "dataset_readers", "script")},
            **{
                name: skipped()
                for name in ("cudnn", "torch_clean_import", "extensions", "smoke", "cuda_libraries")
            },
            **{f"{name}_files": skipped() for name in ("paddle", "tensorflow", "jax")},
            **copy.deepcopy({**binaries.HEALTHY, **compilers.HEALTHY, **pythons.HEALTHY}),
            **copy.deepcopy(networks.HEALTHY),
        }
        self.gpus, self.interpreter = gpus, interpreter
        self.cuda_sees(*range(len(gpus))).torch().package("numpy", "2.4.6")

    def diagnose(self, command=None, ignored=()):
        return judge(copy.deepcopy(self.captures), command, ignored)

    def set(self, capture, **fields):
        self.captures.setdefault(capture, {}).update(fields)
        return self

    def replace(self, **captures):
        self.captures.update(captures)
        return self

    def ran(self, output="", exit_status=1, **job_fields):
        """A job of `run -- COMMAND` printed this and ended. The fields are those of its capture."""
        job = {"program": "python", "exit_status": exit_status, "seconds": 60, **job_fields}
        kept = ticket_captures(output, registry().signs, exit_status)["ticket"]
        return self.replace(job=job, output=kept)

    def env(self, **variables):
        self.captures["environment"]["variables"].update(variables)
        return self

    def python(self, **fields):
        self.interpreter.update(fields)
        return self

    def gpu(self, number, **fields):
        self.gpus[str(number)].update(fields)
        return self

    def gpu_fails(self, number, code):
        self.gpus[str(number)] = {"errors": {"handle": code}, "done": True}
        return self

    def cuda_sees(self, *numbers):
        fields = ("name", "uuid", "bus_id", "capability")
        seen = [{field: self.gpus[str(n)][field] for field in fields} for n in numbers]
        self.captures["libcuda"]["values"]["devices"] = seen
        return self

    def mask(self, value, *seen):
        self.env(CUDA_VISIBLE_DEVICES=value)
        return self.cuda_sees(*seen) if seen else self.cuda_fails(100)

    def cuda_fails(self, code, library=None):
        values = self.captures["libcuda"]["values"]
        values.pop("devices", None)
        values.update(init=code, libraries=[library] if library else values["libraries"])
        return self.imports(cuda_available=False, cuda_warnings=[f"Error {code}"])

    def nvml_fails(self, code, library=None):
        libraries = [library] if library else self.captures["nvml"]["values"].get("libraries", [])
        return self.replace(nvml=child(system={"errors": {"init": code}}, libraries=libraries))

    def on_loader_path(self, folder, library):
        self.captures["driver_offers"]["offers"].append(
            {"entry": folder, "real": f"{folder}/{library}"}
        )
        return self.env(LD_LIBRARY_PATH=f"{folder}:/opt/mpi/lib")

    def without_driver_libraries(self):
        self.replace(libcuda=child(load_error="libcuda.so.1: cannot open shared object file"))
        return self.replace(nvml=child(system={"errors": {"init": 12}})).imports(
            cuda_available=False
        )

    def without_module(self):
        for card in self.captures["pci"]["devices"]:
            card["driver"] = None
        return self.set("nvidia_kernel", module_version="", module_on_disk=False, nodes=[])

    def without_gpu(self):
        return self.without_module().without_driver_libraries().set("pci", devices=[])

    def nodes(self, *names, **fields):
        for node in self.captures["nvidia_kernel"]["nodes"]:
            if not names or node["path"].removeprefix("/dev/") in names:
                node.update(fields)
        return self

    def logged(self, message, age_s=600):
        self.captures["kernel_log"]["lines"].append(
            f"4,1,{(1_000_000 - age_s) * 10**6},-;{message}"
        )
        return self

    def package(self, name, version, *requires, installer="pip"):
        self.interpreter["modules"][name] = f"{SITE}/{name}/__init__.py"
        self.captures["packages"]["packages"][name] = {
            "version": version,
            "installer": installer,
            "requires": list(requires),
        }
        return self

    def torch(
        self, version="2.14.1+cu130", cuda="13.0", archs=CUDA_13_ARCHS, cudnn=(9, 24, 0), hip=None
    ):
        requires = [
            "nvidia-cudnn-cu13==9.24.0.43; platform_system == 'Linux'",
            "cuda-toolkit[cublas,cudart,cufft]==13.0.3; platform_system == 'Linux'",
        ]
        self.package("torch", version, *requires)
        cudnn_values = {"cudnn_compile_version": cudnn, "cudnn_runtime_version": cudnn}
        return self.replace(
            torch_files={
                "folder": f"{SITE}/torch",
                "version_py": [
                    f"__version__ = {version!r}",
                    f"cuda: Optional[str] = {cuda!r}",
                    f"hip = {hip!r}",
                ],
                "arch_flags": archs if cuda else "",
                "cudnn_version": [],
                "native_modules": ["_C.cpython-311-x86_64-linux-gnu.so"],
            },
            torch_libraries={
                "own": {
                    f"{SITE}/nvidia/cudnn/lib": ["libcudnn.so.9", "libcudnn_graph.so.9"],
                    f"{SITE}/nvidia/cu13/lib": ["libnvJitLink.so.13", "libcublas.so.13"],
                },
                "needed": ["libcublas.so.13", "libcudnn.so.9"],
                "missing": [],
                "offered": [],
                "cudnn_version_h": [],
            },
            torch_import=child(
                imported=True,
                numpy=True,
                cuda_available=bool(cuda),
                **(cudnn_values if cuda else {}),
            ),
        )

    def cpu_torch(self, version="2.13.0+cpu"):
        return self.torch(version, cuda=None)

    def without_torch(self):
        del self.interpreter["modules"]["torch"], self.captures["packages"]["packages"]["torch"]
        return self.replace(torch_files=skipped(), torch_libraries=skipped())

    def imports(self, **values):
        self.captures["torch_import"]["values"].update(values)
        return self

    def import_fails(self, error):
        return self.replace(torch_import=child(errors={"import": error}))

    def offers(self, path):
        folder = path.rpartition("/")[0]
        offer = {"variable": "LD_LIBRARY_PATH", "entry": folder, "path": path, "real": path}
        self.captures["torch_libraries"]["offered"].append(offer)
        return self.env(LD_LIBRARY_PATH=f"{folder}:/opt/mpi/lib")

    def toolkit(self, root, version, through="PATH"):
        found = {"root": root, "through": through, "has_nvcc": bool(version)}
        self.captures["toolkits"]["found"].append(
            {**found, "version": version and f"release {version}"}
        )
        return self

    def extension_errors(self, **errors):
        return self.replace(extensions={"runs": [child(errors=errors)]})

    def computes(self, **errors):
        runs = {f"cuda:{n}": child(relative_errors=errors, speedup=40.0) for n in self.gpus}
        return self.replace(smoke={"runs": runs})

    def uses(self, mib, *listed, gpu=0):
        """Memory in use on a GPU, and the (pid, MiB) rows of the driver's list."""
        memory = {"total": 80 << 30, "free": (79 << 30) - (mib << 20), "reserved": 1 << 30}
        rows = [[pid, size and size << 20] for pid, size in listed]
        return self.gpu(gpu, memory=memory, compute=rows)

    def holder(self, pid, **fields):
        self.captures["holders"]["processes"].append(process(pid, **fields))
        return self

    def orphan(self, pid, **fields):
        """An idle fork with the CUDA socket of its dead parent, which had the pid before it."""
        context = {"socket": pid, "pid": pid - 1, "local": True, "state": "dead"}
        adopted = {"forked": True, "parent_is_origin": False, "idle": True, "listens": False}
        return self.holder(pid, **{**adopted, "context": context, **fields})

    def siblings(self, pid, **fields):
        """Two idle forks that share one open() of the device, and have no CUDA socket."""
        shared = {"context": None, "opening": pid, "group": pid - 1, "has_forked": False, **fields}
        return self.orphan(pid, **shared).orphan(pid + 1, **shared)

    def vendor(self, name, ids, nodes, text, keep_nvidia=False):
        """One card with these PCI ids in place of the GPUs. `text` is what its tool prints."""
        card = {"vendor": f"0x{ids[:4]}", "device": f"0x{ids[5:]}", "class": "0x030000"}
        if not keep_nvidia:
            self.without_gpu()
        self.captures["pci"]["devices"].append({"address": "0000:03:00.0", "driver": name, **card})
        access = {"mode": "666", "group": "root", "allowed": True, "accessible": True}
        self.captures["vendors"][name] = {
            "module_loaded": True,
            "version": "",
            "probe_error": "",
            "cards": {},
            "nodes": [{"path": f"/dev/{node}", **access} for node in nodes],
            "runs": {"table": child(output=text)} if text else {},
        }
        return self

    @property
    def stack(self):
        return next(iter(self.captures["vendors"].values()))

    def with_stack(self, **fields):
        self.stack.update(fields)
        return self

    def kunlunxin(self, text=None):
        """Two P800 cards in place of the GPUs, and the vendor's torch."""
        text = text or (DATA / "xpu-smi/table.txt").read_text()
        self.vendor("kunlunxin", "2057:3688", ["xpuctrl", "xpu2", "xpu6"], text)
        self.package("torch_xmlir", "1.0").set("holders", unseen=[701, 702])
        return self.replace(torch_libraries=skipped())

    def without_xmlir(self):
        del self.interpreter["modules"]["torch_xmlir"]
        return self

    def paddle(self, distribution, **stated):
        fields = {"full": "3.3.1", "cuda": "False", "xpu_xre": "False", **stated}
        self.package("paddle", "3.3.1").package(distribution, "3.3.1")
        return self.replace(
            paddle_files={
                "version_py": [f"{k}_version = {v!r}" for k, v in fields.items()],
                "wheels": {distribution: {"version": "3.3.1"}},
            }
        )
