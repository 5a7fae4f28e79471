"""Machines that the cases of several rules start from."""

from tests.machines import CUDA_12_ARCHS, Machine

STUBS, COMPAT = "/usr/local/cuda/lib64/stubs", "/usr/local/cuda-13.0/compat"
GRAPH = "/usr/local/cuda/lib64/libcudnn_graph.so.9"
JITLINK = "/usr/local/cuda/lib64/libnvJitLink.so.13"
UNDEFINED = "ImportError: libcusparse.so.12: undefined symbol: __nvJitLinkAddData_13_0"
XID_79 = "NVRM: Xid (PCI:0000:17:00): 79, pid='<unknown>', GPU has fallen off the bus."


def docker():
    return Machine().set("host", container="docker")


def old_driver(*models):
    return Machine(*models, driver="535.183.01", cuda=12020)


def cu126(machine):
    return machine.torch("2.14.1+cu126", "12.6", CUDA_12_ARCHS, (9, 10, 2))


def in_pid_namespace():
    return Machine().set("host", own_pid_namespace=True)


def p800():
    return Machine().kunlunxin()


def with_card(machine, vendor, device_class="0x030000", driver=None, device="0x1"):
    card = {"address": "0000:03:00.0", "vendor": vendor, "device": device, "class": device_class}
    machine.captures["pci"]["devices"].append({**card, "driver": driver})
    return machine
