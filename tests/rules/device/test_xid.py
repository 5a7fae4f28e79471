from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.setups import XID_79

RECOVERY = "NVRM: Xid (PCI:0000:17:00): 154, GPU recovery action changed from {} to {}"


class TestXid(Cases):
    rule = "device.xid"
    machines = (
        Machine().logged(XID_79),
        Machine().logged("NVRM: Xid (0000:37:00): 119, Timeout waiting for RPC"),
        Machine().logged("NVRM: Xid (PCI:0000:17:00 GPU-I:05 GPU-CI:00): 48, pid=1, DBE"),
        Machine().logged(RECOVERY.format("0x0 (None)", "0x2 (Node Reboot Required)")),
        Machine()
        .logged("NVRM: The NVIDIA GPU 0000:17:00.0")
        .logged("NVRM: (PCI ID: 10de:20b2) installed in this system has")
        .logged("NVRM: fallen off the bus and is not responding to commands."),
    )
    near_miss_machines = (
        Machine().logged(XID_79, age_s=3 * 86400),
        Machine().logged("NVRM: Xid (PCI:0000:17:00): 31, pid=4, MMU Fault"),
        Machine().logged(XID_79.replace("17:00", "ca:00")),
        Machine().logged(RECOVERY.format("0x1 (GPU Reset Required)", "0x0 (None)")),
    )
    logs = ("[ 12.5] NVRM: Xid (PCI:0000:17:00): 48, pid=1, DBE",)
    near_miss_logs = ("[ 12.5] NVRM: Xid (PCI:0000:17:00): 31, pid=1, MMU Fault",)
