from tests.machines import DATA, Machine, child
from tests.rules.cases import Cases
from tests.support.setups import in_pid_namespace, p800


def open_modules():
    banner = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.95.05  Release Build"
    return in_pid_namespace().set("nvidia_kernel", banner=banner)


class TestLeaked(Cases):
    rule = "memory.leaked"
    machines = (
        Machine().uses(30000).orphan(50),
        Machine().uses(30000, (49, 30000)).orphan(50),  # the driver still lists the dead parent
        Machine().uses(30000, (60, 20000)).holder(60, group=7).orphan(50, group=7),
        Machine().uses(80000).orphan(50),
        Machine().uses(30000).siblings(50),
        Machine().uses(30000).orphan(50, listens=True, serves=False),
        Machine().uses(30000, (49, 30000)).orphan(50, context=None, group=40),
        Machine().uses(30000, (49, 30000)).orphan(50).holder(49, nodes=[]),  # its pid was reused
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
            }
        ),
    )
    near_miss_machines = (
        Machine().orphan(50),
        Machine().uses(30000, (50, 30000)).orphan(50),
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
        Machine().uses(30000, (60, None)).holder(60).orphan(50),
        Machine().uses(30000).orphan(50).set("host", kernel_version="5.15-microsoft-standard-WSL2"),
        Machine().uses(30000).orphan(70).gpu(0, name="NVIDIA GH200").gpu(1, name="NVIDIA GH200"),
        Machine()
        .uses(30000, (60, 900), (0, 0), (2**32 - 1, 0))
        .holder(60)
        .orphan(70),  # driver 535.54
    )
