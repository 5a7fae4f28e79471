"""For each rule: machines on which it must come first, and near misses that must be quiet."""

from tests.machines import CUDA_12_ARCHS, DATA, SITE, SYSTEM, Machine, child
from tests.tickets.cases import TICKET_CASES
from tests.tickets.pasted import Pasted
from tests.unit.file_cases import FILE_CASES
from tests.unit.framework_cases import FRAMEWORK_CASES
from tests.unit.loader_cases import LOADER_CASES

M = Machine
STUBS, COMPAT = "/usr/local/cuda/lib64/stubs", "/usr/local/cuda-13.0/compat"
GRAPH = "/usr/local/cuda/lib64/libcudnn_graph.so.9"
JITLINK = "/usr/local/cuda/lib64/libnvJitLink.so.13"
UNDEFINED = "ImportError: libcusparse.so.12: undefined symbol: __nvJitLinkAddData_13_0"
XID_79 = "NVRM: Xid (PCI:0000:17:00): 79, pid='<unknown>', GPU has fallen off the bus."


def docker():
    return M().set("host", container="docker")


def old_driver(*models):
    return M(*models, driver="535.183.01", cuda=12020)


def cu126(machine):
    return machine.torch("2.14.1+cu126", "12.6", CUDA_12_ARCHS, (9, 10, 2))


def one_card_unlisted():
    machine = M().cuda_sees(0)
    machine.captures["nvml"]["values"]["system"]["count"] = 1
    return machine


def in_pid_namespace():
    return M().set("host", own_pid_namespace=True)


def p800():
    return M().kunlunxin()


def p800_with(distribution, **stated):
    return p800().without_xmlir().without_torch().paddle(distribution, **stated)


def with_card(machine, vendor, device_class="0x030000", driver=None, device="0x1"):
    card = {"address": "0000:03:00.0", "vendor": vendor, "device": device, "class": device_class}
    machine.captures["pci"]["devices"].append({**card, "driver": driver})
    return machine


CASES = {
    "plugin.failed": (
        [M().replace(plugins={"failed": {"site": "ModuleNotFoundError: No module named 'ldap'"}})],
        [M().replace(plugins={"failed": {}})],
    ),
    "driver.unresponsive": (
        [
            M().replace(nvml=child("timeout", "no answer", "NVML", system={"asking": "init"})),
            M().replace(libcuda=child("crashed", "killed by SIGSEGV", "cuInit")),
        ],
        [M().replace(libcuda=child("timeout", "no answer"))],  # it never reached the driver
    ),
    "driver.not-loaded": (
        [
            M().without_module().without_driver_libraries(),
            M().without_module().nvml_fails(9).cuda_fails(100),
            docker().without_module().without_driver_libraries(),
            M().without_driver_libraries(),
        ],
        [
            with_card(M().without_gpu(), "0x10de", driver="vfio-pci"),
            with_card(M().without_gpu(), "0x10de", device_class="0x068000"),
            M().without_module().set("pci", devices=[]).nvml_fails(9).cuda_fails(100),
            M().without_module().set("host", kernel_version="5.15-microsoft-standard-WSL2"),
        ],
    ),
    "driver.version-mismatch": (
        [
            M().nvml_fails(18).cuda_fails(803),
            M().nvml_fails(18).cuda_fails(804),
            M().cuda_fails(803),
        ],
        [M().set("nvidia_kernel", module_version="535.183.01")],  # a working compat libcuda
    ),
    "driver.compat-library": (
        [
            M()
            .cuda_fails(803, f"{COMPAT}/libcuda.so.570.1")
            .on_loader_path(COMPAT, "libcuda.so.570.1"),
            docker().cuda_fails(804, f"{SYSTEM}/libcuda.so.590.1"),
        ],
        [M().on_loader_path(COMPAT, "libcuda.so.590.1")],
    ),
    "driver.stub-library": (
        [
            M().cuda_fails(34, f"{STUBS}/libcuda.so").on_loader_path(STUBS, "libcuda.so"),
            M().nvml_fails(9, f"{STUBS}/libnvidia-ml.so").cuda_fails(34, f"{STUBS}/libcuda.so"),
            M().nvml_fails(9, f"{STUBS}/libnvidia-ml.so"),
        ],
        [
            M().env(LD_LIBRARY_PATH=STUBS),  # it holds libcuda.so, and only libcuda.so.1 is loaded
            M().without_gpu().replace(libcuda=child(init=34, libraries=[f"{STUBS}/libcuda.so"])),
        ],
    ),
    "driver.fabric-manager": ([M().cuda_fails(802)], [with_card(M(), "0x10de", "0x068000")]),
    "driver.init-failed": (
        [M().cuda_fails(999), M().gpu(0, mig_mode=1, mig_instances=[]).cuda_fails(100)],
        [M().set("nvidia_kernel", uvm_loaded=False)],
    ),
    "container.no-device": (
        [
            docker().without_driver_libraries().set("nvidia_kernel", nodes=[]),
            docker().set("nvidia_kernel", nodes=[]).nvml_fails(9).cuda_fails(100),
            docker()
            .replace(libcuda=child(load_error="libcuda.so.1: cannot open"))
            .imports(cuda_available=False),
            docker().nodes(accessible=False).nvml_fails(999).cuda_fails(100),
        ],
        [
            docker().env(NVIDIA_VISIBLE_DEVICES="void"),
            docker().without_gpu().env(NVIDIA_VISIBLE_DEVICES="all"),
        ],
    ),
    "device.permission": (
        [
            M()
            .nodes(mode="660", group="video", allowed=False, accessible=False)
            .nvml_fails(4)
            .cuda_fails(100),
            M().nvml_fails(4).cuda_fails(100),
            M()
            .env(SLURM_JOB_ID="7")
            .nodes("nvidia0", "nvidia1", accessible=False)
            .gpu_fails(0, 4)
            .gpu_fails(1, 4)
            .cuda_fails(100),
        ],
        [
            M().nodes(mode="660", group="video"),
            M().cuda_sees(0).nodes("nvidia1", accessible=False).gpu_fails(1, 4),
        ],
    ),
    "device.lost": (
        [
            M().gpu_fails(1, 15).logged(XID_79),
            M().gpu_fails(0, 999).cuda_fails(999),
            M().gpu(1, errors={"memory": 15}),
            one_card_unlisted().logged(
                "NVRM: GPU 0000:37:00.0: RmInitAdapter failed! (0x62:0x40:2404)"
            ),
        ],
        [M().gpu(1, errors={"memory": 3, "compute": 4}), one_card_unlisted()],
    ),
    "device.xid": (
        [M().logged(XID_79), M().logged("NVRM: Xid (0000:37:00): 119, Timeout waiting for RPC")],
        [
            M().logged(XID_79, age_s=3 * 86400),
            M().logged("NVRM: Xid (PCI:0000:17:00): 31, pid=4, MMU Fault"),
            M().logged(XID_79.replace("17:00", "ca:00")),
        ],
    ),
    "device.none": ([M().without_gpu(), M().without_gpu().cpu_torch()], [M()]),
    "device.too-few": (
        [
            M().set("request", expect_devices=8),
            M().mask("1", 1).set("request", expect_devices=2),
            M().without_gpu().set("request", expect_devices=1),
        ],
        [M().set("request", expect_devices=2), M().set("request", expect_devices=1)],
    ),
    "visibility.hides-all": (
        [M().mask(value) for value in ("", "-1", "2", '"0,1"', "0,0", "all", "GPU-ffff")],
        [M().mask("1", 1), M().without_gpu().env(CUDA_VISIBLE_DEVICES="")],
    ),
    "visibility.truncated": (
        [M().mask(value, 0) for value in ("0-1", "0，1", "0 1", "0;1", "0,7,1", "0,,1", "0.1")],
        [M().mask("0,1,", 0, 1), M().mask("1, 0", 1, 0), M().mask("0,-1", 0), M().mask("1\r", 1)],
    ),
    "visibility.order": (
        [M("T4", "A100").mask("0", 1)],
        [
            M("A100", "T4").mask("0", 0),
            M("T4", "A100").cuda_sees(1, 0),
            M("T4", "A100").mask("0", 0).env(CUDA_DEVICE_ORDER="PCI_BUS_ID"),
        ],
    ),
    "python.broken": (
        [
            M().set(
                "python", **child("failed", "exit status 1", output="No module named 'encodings'")
            )
        ],
        [M().set("python", **child("timeout", "no answer"))],
    ),
    "torch.missing": (
        [M().without_torch(), M().without_gpu().without_torch()],
        [
            M().without_torch().package("jax", "0.10.2"),
            M().without_gpu().without_torch().set("python", chosen_by="PATH"),
        ],
    ),
    "torch.no-wheel-for-python": (
        [
            M().without_torch().python(version="3.17.0"),
            M("5090").without_torch().python(version="3.8.18"),
            M().without_torch().python(bits=32),
        ],
        [M().python(version="3.17.0")],
    ),
    "torch.import-failed": (
        [
            M().import_fails("ModuleNotFoundError: No module named 'sympy'"),
            M().replace(torch_import=child("crashed", "killed by SIGSEGV", "import torch")),
            M().offers(JITLINK).import_fails(UNDEFINED).replace(torch_clean_import=child()),
        ],
        [M().replace(torch_import=child("timeout", "no answer", "import torch"))],
    ),
    "torch.cpu-build": (
        [M().cpu_torch(), M().cpu_torch("2.5.1")],
        [M().without_gpu().cpu_torch(), M().torch("2.14.1")],
    ),
    "torch.wrong-vendor": (
        [M().torch("2.8.0+rocm6.4", cuda=None, hip="6.4")],
        [with_card(M().torch("2.8.0+rocm6.4", cuda=None, hip="6.4"), "0x1002")],
    ),
    "torch.driver-too-old": (
        [
            old_driver(),
            M(driver="418.67", cuda=10010)
            .torch("1.8.1", "10.2", "sm_80")
            .package("numpy", "1.21.0"),
            M().torch("2.19.0+cu140", "14.0"),
        ],
        [
            cu126(old_driver()),
            M(driver="535.183.01", cuda=13000),  # forward compatibility
            M().torch("2.19.0+cu139", "13.9"),
        ],
    ),
    "torch.arch-unsupported": (
        [M("1080"), M("V100"), cu126(M("5090")), M("A100", "1080")],
        [
            M("4090"),
            cu126(M("1080")),
            M("A100", "1080").mask("0", 0),
            M("5090").torch(archs="sm_80 compute_90"),
        ],
    ),
    "torch.cuda-unavailable": (
        [M().imports(cuda_available=False, cuda_warnings=["Error 2: out of memory"])],
        [M().imports(cuda_available=False)],
    ),
    "torch.companion-mismatch": (
        [
            M().package("torchvision", "0.23.0", "torch (==2.8.0)"),
            M().package("torchvision", "0.29.1+cu126", "torch>=2.14.0"),
            M().package("torchvision", "0.20.1", "torch"),
            M().package("torchaudio", "2.11.0+cu132", "torch>=2.11"),
            M()
            .package("torchvision", "0.29.1")
            .extension_errors(torchvision="operator torchvision::nms does not exist"),
        ],
        [
            M().package("torchvision", "0.29.0+cu132", "torch (>=2.14.0)"),
            M().package("torchvision", "0.29.0", "torch==2.14.0+cu130"),
            M().package("torchaudio", "2.11.1+cu132", "torch>=2.11"),
            M()
            .torch("2.9.0a0+50eac81.nv25.09")
            .package("torchvision", "0.24.0a0", "torch==2.9.0a0+50eac81"),
        ],
    ),
    "torch.extension-abi": (
        [
            M()
            .package("flash_attn", "2.8.3")
            .extension_errors(flash_attn="undefined symbol: _ZN3c10"),
            M().package("flash_attn", "2.7.4+cu12torch2.5"),
            M().package("xformers", "0.0.32", "torch==2.8.0"),
        ],
        [
            M().package("flash_attn", "2.8.3+cu13torch2.14"),
            M()
            .package("flash_attn", "2.8.3")
            .extension_errors(flash_attn="No module named 'einops'"),
        ],
    ),
    "torch.numpy-abi": (
        [
            M().torch("2.2.2+cu121", "12.1"),
            M().set("torch_import", output="Failed to initialize NumPy: _ARRAY_API not found"),
        ],
        [
            M().torch("2.3.0+cu121", "12.1"),
            M().torch("2.2.2+cu121", "12.1").package("numpy", "1.26.4"),
        ],
    ),
    "torch.smoke-failed": (
        [M().computes(matmul=0.5)],
        [M().computes(matmul=1e-7, convolution=1e-3)],
    ),
    "cuda.library-shadowed": (
        [
            M().offers(GRAPH).imports(cudnn_runtime_version=[9, 1, 0], libraries=[GRAPH]),
            M()
            .offers(JITLINK)
            .import_fails(UNDEFINED)
            .replace(torch_clean_import=child(imported=True)),
        ],
        [M().offers(GRAPH), M().offers(JITLINK).imports(libraries=[JITLINK])],
    ),
    "cuda.library-missing": (
        [
            M().import_fails("ImportError: libcublas.so.13: cannot open shared object file"),
            M().import_fails(
                f"ValueError: libcufft.so.*[0-9] not found in the system path [{SITE}]"
            ),
        ],
        [M().set("torch_libraries", missing=["libcublas.so.13"])],  # the import found it somehow
    ),
    "cudnn.missing": (
        [
            M().import_fails("ImportError: libcudnn.so.9: cannot open shared object file"),
            M().set("torch_libraries", missing=["libcudnn_ops.so.9"]),
        ],
        [M().without_gpu().cpu_torch()],
    ),
    "cudnn.version-mismatch": (
        [
            M().imports(cudnn_runtime_version=[9, 1, 0]),
            M().imports(cudnn_runtime_version=[10, 30, 0]),
            cu126(M("V100")).imports(cudnn_runtime_version=[9, 24, 0]),
        ],
        [M().imports(cudnn_runtime_version=[9, 25, 0])],
    ),
    "cuda.toolkit-missing": (
        [M().package("deepspeed", "0.16.0").extension_errors(deepspeed="CUDA_HOME does not exist")],
        [M(), M().toolkit(":/usr/local/cuda", None, "CUDA_HOME")],
    ),
    "cuda.toolkit-mismatch": (
        [
            M()
            .toolkit("/usr", "11.5")
            .package("deepspeed", "0.16.0")
            .extension_errors(deepspeed="CUDAMismatchException")
        ],
        [M().toolkit("/usr", "11.5"), M().toolkit("/usr/local/cuda", "13.2")],
    ),
}


def open_modules():
    banner = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.95.05  Release Build"
    return in_pid_namespace().set("nvidia_kernel", banner=banner)


CASES |= {
    "memory.leaked": (
        [
            M().uses(30000).orphan(50),
            M().uses(30000, (49, 30000)).orphan(50),  # the driver still lists the dead parent
            M().uses(30000, (60, 20000)).holder(60, group=7).orphan(50, group=7),
            M().uses(80000).orphan(50),
            M().uses(30000).siblings(50),
            M().uses(30000).orphan(50, listens=True, serves=False),
            M().uses(30000, (49, 30000)).orphan(50, context=None, group=40),
            M().uses(30000, (49, 30000)).orphan(50).holder(49, nodes=[]),  # its pid was reused
            open_modules().uses(30000, (49, 30000)).orphan(50, context=None, group=49),
            in_pid_namespace().uses(30000, (91234, 30000)).orphan(50),  # listed by its host pid
            p800()
            .siblings(50, nodes=["/dev/xpu6"])
            .with_stack(
                runs={
                    "table": child(
                        output=(DATA / "xpu-smi/table.txt")
                        .read_text()
                        .replace("    0MiB / 98304", " 9000MiB / 98304")
                    )
                },
            ),
        ],
        [
            M().orphan(50),
            M().uses(30000, (50, 30000)).orphan(50),
            in_pid_namespace().uses(30000, (91234, 30000)).orphan(50, context=None),
            in_pid_namespace().uses(30000, (49, 30000)).orphan(50, context=None, group=49),
            open_modules()
            .set("host", kernel_version="4.4.0")  # gVisor
            .uses(30000, (49, 30000))
            .orphan(50, context=None, group=49),
            open_modules().uses(30000, (49, 30000)).orphan(60, context=None, group=59),
            in_pid_namespace().uses(30000).siblings(50, has_forked=True),
            in_pid_namespace().uses(30000).siblings(50, opening=None),
            in_pid_namespace().uses(30000).siblings(50, parent_is_origin=True),
            in_pid_namespace().uses(30000).siblings(50, parent_is_origin=None),
            in_pid_namespace().uses(30000).holder(50),
            in_pid_namespace().uses(30000, gpu=1).orphan(50),
            *(
                in_pid_namespace().uses(30000).orphan(50, **doubt)
                for doubt in (
                    {"forked": False},
                    {"context": None},
                    {"idle": False},
                    {"listens": True},
                    {"listens": None},
                    {"service": "nvidia-persistenced"},
                    {"has_driver_threads": True},
                )
            ),
            in_pid_namespace()
            .uses(30000)
            .orphan(50)
            .holder(51, ancestors=[50, 1], idle=False, listens=False),
            in_pid_namespace().uses(30000, (51, 100)).orphan(50).holder(51, ancestors=[50, 1]),
            in_pid_namespace().uses(30000, (40, 100)).holder(40).siblings(50, group=40),
            M().uses(30000, (60, None)).holder(60).orphan(50),
            M().uses(30000).orphan(50).set("host", kernel_version="5.15-microsoft-standard-WSL2"),
        ],
    ),
    "memory.unaccounted": (
        [
            M().uses(30000),
            M().uses(30000).orphan(50, idle=False),
            M().uses(30000).set("holders", denied=9),
        ],
        [
            M().uses(20100, (60, 20000)).holder(60),
            M().uses(60000, (60, 5000)).holder(60),  # managed memory
            M().uses(3534).gpu(0, graphics=[[60, 1204 << 20]]).holder(60).orphan(70, context=None),
            M().gpu(0, memory={"total": 80 << 30, "free": 79 << 30, "reserved": None}),
            M().uses(30000, (60, 30000)).set("holders", unseen=[60]),
            M().uses(30000).gpu(0, name="NVIDIA GH200 480GB").gpu(1, name="NVIDIA GH200 480GB"),
            in_pid_namespace().uses(30000),
        ],
    ),
    "memory.held-by-others": (
        [
            M().uses(79000, (60, 79000)).holder(60),
            M().uses(79000, (60, 79000), gpu=1).holder(60).mask("0,1", 0, 1),
            in_pid_namespace().uses(79000),
        ],
        [
            M().uses(40000, (60, 40000)).holder(60),
            M().uses(79000, (60, 79000), gpu=1).holder(60),
            M().uses(79000, (60, 79000)).holder(60).mask("1", 1),
            M().uses(79000, (60, 79000)).holder(60, uid=1000),
            in_pid_namespace().uses(79000, (91234, 79000)).holder(60, uid=1000),
        ],
    ),
    "visibility.conflict": (
        [p800().env(XPU_VISIBLE_DEVICES="0", CUDA_VISIBLE_DEVICES="1")],
        [p800().env(XPU_VISIBLE_DEVICES="1, 0", CUDA_VISIBLE_DEVICES="1,0")],
    ),
    "paddle.cpu-build": (
        [p800_with("paddlepaddle")],
        [p800().paddle("paddlepaddle"), M().without_gpu().paddle("paddlepaddle")],
    ),
    "paddle.wrong-vendor": (
        [
            p800_with("paddlepaddle_gpu", cuda="12.6"),
            p800_with("paddlepaddle_xpu", xpu_xre="4.31.0"),
        ],
        [
            p800_with("paddlepaddle_xpu", xpu_xre="5.0.21.15"),
            p800_with("paddlepaddle_xpu", xpu_xre="5.13.0.0").cpu_torch(),
        ],
    ),
}


def _closed_xpu_nodes():
    machine = p800()
    for node in machine.stack["nodes"]:
        node.update(mode="660", allowed=False, accessible=False)
    return machine


# Kunlunxin's own ways into the shared rules.
for id_, machine in [
    (
        "driver.not-loaded",
        with_card(
            p800().set("pci", devices=[]).with_stack(module_loaded=False, nodes=[], runs={}),
            "0x1d22",
            device="0x3684",
        ),
    ),
    ("driver.unresponsive", p800().with_stack(runs={"table": child("timeout", "no answer")})),
    (
        "container.no-device",
        p800().set("host", container="docker").with_stack(nodes=[]),
    ),
    ("device.permission", _closed_xpu_nodes()),
    (
        "device.lost",
        M().kunlunxin((DATA / "xpu-smi/legacy.txt").read_text().replace(" N |", " E |")),
    ),
    ("visibility.hides-all", p800().env(CUDA_VISIBLE_DEVICES="")),
    ("visibility.hides-all", p800().env(XPU_VISIBLE_DEVICES="6")),
    ("visibility.truncated", p800().env(XPU_VISIBLE_DEVICES="0-1")),
    ("torch.wrong-vendor", p800().without_xmlir()),
    ("torch.cpu-build", p800().without_xmlir().cpu_torch()),
    ("torch.missing", p800().without_torch()),
]:
    CASES[id_][0].append(machine)
CASES["driver.not-loaded"][1].extend(
    [p800(), with_card(M().without_gpu(), "0x1d22", device="0x1380")]
)
RECOVERY = "NVRM: Xid (PCI:0000:17:00): 154, GPU recovery action changed from {} to {}"
CASES["device.compute-mode"] = (
    [M().gpu(0, compute_mode=2)],
    [M().gpu(1, compute_mode=2), M().uses(900, (70, 900)).holder(70).gpu(0, compute_mode=3)],
)
CASES["device.xid"][0].extend(
    [
        M().logged("NVRM: Xid (PCI:0000:17:00 GPU-I:05 GPU-CI:00): 48, pid=1, DBE"),
        M().logged(RECOVERY.format("0x0 (None)", "0x2 (Node Reboot Required)")),
        M()
        .logged("NVRM: The NVIDIA GPU 0000:17:00.0")
        .logged("NVRM: (PCI ID: 10de:20b2) installed in this system has")
        .logged("NVRM: fallen off the bus and is not responding to commands."),
    ]
)
CASES["device.xid"][1].append(M().logged(RECOVERY.format("0x1 (GPU Reset Required)", "0x0 (None)")))
CASES["memory.leaked"][1].extend(
    [
        M().uses(30000).orphan(70).gpu(0, name="NVIDIA GH200").gpu(1, name="NVIDIA GH200"),
        M().uses(30000, (60, 900), (0, 0), (2**32 - 1, 0)).holder(60).orphan(70),  # driver 535.54
    ]
)
CASES.update(LOADER_CASES)
CASES.update(FILE_CASES)
for id_, (firing, near_misses) in FRAMEWORK_CASES.items():
    CASES.setdefault(id_, ([], []))
    CASES[id_][0].extend(firing)
    CASES[id_][1].extend(near_misses)
for id_, (firing, near_misses) in TICKET_CASES.items():
    CASES.setdefault(id_, ([], []))
    CASES[id_][0].extend(map(Pasted, firing))
    CASES[id_][1].extend(map(Pasted, near_misses))
