"""Cards that give their health, on a machine and in a paste."""

import re

from tests.machines import DATA, Machine, child, uuid

BUSY = {"utilization": 98, "clock_events": [0]}
LAYOUTS = DATA / "health"


def four(model="A100"):
    return Machine(*[model] * 4)


def xid(code, details="pid=1", bus="17"):
    return f"NVRM: Xid (PCI:0000:{bus}:00): {code}, {details}"


def without_readings(machine):
    """As under MIG, or in a report of the first release."""
    for gpu in machine.gpus.values():
        for name in "ecc_volatile", "remapped_rows", "recovery_action", "nvlinks":
            del gpu[name]
    return machine


def query(changes=None, count=1, on=0, layout="query-580.txt"):
    """`nvidia-smi -q` of that many GPUs. On one, each key or tag in `changes` has another value.

    The first line with that key changes. `A/B` stands for the first B after A.
    """
    text = (LAYOUTS / layout).read_text()
    head, block, tail = re.fullmatch(
        r"(?s)(.*?\n)(\s*(?:GPU 0|<gpu id).*?)(</nv.*)?", text
    ).groups()
    blocks = []
    for number in range(count):
        one = block.replace(":17:", f":{0x17 + 0x10 * number:02X}:")
        one = _changed(one, "minor_number" if "<" in one else "Minor Number", number)
        for key, value in (changes or {}).items() if on in (number, "all") else ():
            one = _changed(one, key, value)
        blocks.append(one)
    head = _changed(head, "attached_gpus" if "<" in head else "Attached GPUs", count)
    return head + "".join(blocks) + (tail or "")


def _changed(text, path, value):
    *above, key = path.split("/")
    start = "".join(f"{heading}.*?" for heading in above)
    line = rf"(?:\n\s*{key} *: |<{key}>)"
    text, count = re.subn(rf"(?s)({start}{line})[^\n<]*", rf"\g<1>{value}", text, count=1)
    assert count, path
    return text


def nvlink_status(*down, model="NVIDIA A100-SXM4-80GB", links=12):
    """`nvidia-smi nvlink -s`, with the number of inactive links on each GPU."""
    lines = []
    for number, count in enumerate(down):
        lines.append(f"GPU {number}: {model} (UUID: {uuid(number)})")
        if count == links:
            lines.append("NVML: Unable to retrieve NVLink information as all links are inActive")
            continue
        lines += [f"\t Link {n}: {'<inactive>' if n < count else '25 GB/s'}" for n in range(links)]
    return "\n".join(lines)


def timed(machine, *rates):
    """After --deep, with the matmul rate and the copy rate of each GPU."""
    runs = {
        f"cuda:{n}": child(relative_errors={"matmul": 1e-6}, matmul_tflops=matmul, copy_gb_s=copy)
        for n, (matmul, copy) in enumerate(rates)
    }
    return machine.set("request", depth="deep").replace(smoke={"runs": runs})


def ascend(text):
    nodes = ["davinci_manager", "devmm_svm", "hisi_hdc", "davinci0", "davinci1"]
    machine = Machine().vendor("ascend", "19e5:d802", nodes, text)
    return machine.without_torch().set("request", hardware=True)
