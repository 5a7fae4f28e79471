"""Fixes that give a user devices back, whatever their vendor."""

from __future__ import annotations

import re
from collections.abc import Sequence

from accel_doctor.api import Fix
from accel_doctor.facts.host import Host, Node
from accel_doctor.facts.processes import Viewer

ASK_SLURM_FOR_A_GPU = Fix(
    "ask Slurm for a GPU, with this option on srun or sbatch",
    [["srun", "--gres=gpu:1", "--pty", "bash"]],
)
_GROUP_READS_AND_WRITES = 0o060
_SLOWEST_HEALTHY_START_S = 100
_INSTALL_DRIVER = {
    "ubuntu": ("ubuntu-drivers", "install"),
    "debian": ("apt-get", "install", "nvidia-driver"),
    "rhel": ("dnf", "module", "install", "nvidia-driver:latest-dkms"),
}
RUN_THERE = Fix("have it examined on that machine", [["accel-doctor", "run"]])


def node_access_fix(closed: Sequence[Node], host: Host) -> Fix:
    groups = {node.group for node in closed}
    by_group = all(
        node.mode & _GROUP_READS_AND_WRITES == _GROUP_READS_AND_WRITES for node in closed
    )
    if by_group and len(groups) == 1 and (group := groups.pop()) != "root":
        if host.container:
            return Fix(f"start the container with --group-add {group}")
        if host.user:
            step = ("sudo", "usermod", "-aG", group, host.user)
            return Fix(f"join the group {group}, then log in again", [step], "changes-system")
    return Fix(
        "open the nodes to all users, as the driver does by default; a udev rule makes it last",
        [("sudo", "chmod", "a+rw", *(node.path for node in closed))],
        "changes-system",
    )


def on_the_host(host: Host) -> str:
    """The words that send a user in a container to its host, where the driver is managed."""
    return " on the host" if host.container else ""


def reboot(host: Host, why: str = "") -> Fix:
    if host.windows or host.wsl:
        return Fix(f"restart Windows{why}", risk="loses-work")
    where = "the host, from outside this container" if host.container else "the machine"
    return Fix(f"reboot {where}{why}", [host.as_root("reboot")], "loses-work")


def read_the_log(host: Host, why: str = "read the driver's own account first") -> Fix:
    if host.windows or host.wsl:
        return Fix(f"{why}, in the System log of Windows' Event Viewer")
    return Fix(why, [host.as_root("dmesg", "--level=err,warn")] if host.system == "linux" else [])


def look_for_longer(stall: str, viewer: Viewer | None) -> list[Fix]:
    """A driver that is merely slow looks like a hung one, until it has been given enough time."""
    waited = re.search(r"no answer in (\d+) s", stall)
    if not waited or int(waited[1]) >= _SLOWEST_HEALTHY_START_S:
        return []
    step = [*(viewer.doctor if viewer else ["accel-doctor"]), "run", "--timeout", "120"]
    return [Fix("it may be merely slow, so look again with more time", [step])]


def shut_out(nodes: Sequence[Node]) -> list[Node]:
    """The closed nodes, if they leave no card to use. Some cards out of reach is mere sharing."""
    closed = [node for node in nodes if not node.accessible]
    cards = [node for node in nodes if node.is_card]
    no_card_left = bool(cards) and all(node in closed for node in cards)
    return closed if no_card_left or not all(node.is_card for node in closed) else []


def install_driver(host: Host, what: str = "install NVIDIA's driver") -> Fix:
    if host.wsl:
        return Fix(
            f"{what} in Windows, never inside WSL, then run `wsl --shutdown`", risk="changes-system"
        )
    if host.jetson:
        verb = (
            "install JetPack's packages"
            if what.startswith("install")
            else "move to a newer JetPack"
        )
        return Fix(f"{verb}: a Jetson gets its driver from nowhere else", risk="changes-system")
    if host.container:
        return Fix(f"{what} on the host, never in the image, and reboot", risk="changes-system")
    if host.windows:
        return Fix(f"{what} from nvidia.com, then restart Windows", risk="changes-system")
    command = next((_INSTALL_DRIVER[d] for d in host.distributions if d in _INSTALL_DRIVER), None)
    return Fix(
        f"{what}, then reboot", [host.as_root(*command)] if command else [], "changes-system"
    )
