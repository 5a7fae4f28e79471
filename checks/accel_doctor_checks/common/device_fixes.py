"""Fixes that several rules about drivers and devices share."""

from __future__ import annotations

from accel_doctor.api import Fix
from accel_doctor.facts.host import Host

ASK_SLURM_FOR_A_GPU = Fix(
    "ask Slurm for a GPU, with this option on srun or sbatch",
    [["srun", "--gres=gpu:1", "--pty", "bash"]],
)
RUN_THERE = Fix("have it examined on that machine", [["accel-doctor", "run"]])
FIND_THE_CARD = Fix(
    "on that machine, have the card named, with a mask that leaves it out",
    [["accel-doctor", "run", "--hardware"]],
)
_ONLY_JETPACK = "a Jetson gets its driver from nowhere else"
_INSTALL_DRIVER = {
    "ubuntu": ("ubuntu-drivers", "install"),
    "debian": ("apt-get", "install", "nvidia-driver"),
    "rhel": ("dnf", "module", "install", "nvidia-driver:latest-dkms"),
}


def on_the_host(host: Host) -> str:
    """The words that send a user in a container to its host, where the driver is managed."""
    return " on the host" if host.container else ""


def reboot(host: Host, why: str = "") -> Fix:
    """`why` ends the sentence, and starts with its own blank or punctuation."""
    if host.windows or host.wsl:
        return Fix(f"restart Windows{why}", risk="loses-work")
    where = "the host, from outside this container" if host.container else "the machine"
    return Fix(f"reboot {where}{why}", [host.as_root("reboot")], "loses-work")


def read_the_log(host: Host, why: str = "read what the driver logged") -> Fix:
    if host.windows or host.wsl:
        return Fix(f"{why}, in the System log of Windows' Event Viewer")
    return Fix(why, [host.as_root("dmesg", "--level=err,warn")] if host.system == "linux" else [])


def install_driver(host: Host, what: str = "install NVIDIA's driver") -> Fix:
    if host.jetson:
        return Fix(f"install JetPack's packages: {_ONLY_JETPACK}", risk="changes-system")
    steps = []
    if host.manages_driver and not host.container:
        known = (name for name in host.distributions if name in _INSTALL_DRIVER)
        if distribution := next(known, None):
            steps = [host.as_root(*_INSTALL_DRIVER[distribution])]
    return Fix(_where_and_then(host, what), steps, "changes-system")


def upgrade_driver(host: Host, what: str = "upgrade the driver") -> Fix:
    """It has no command, since the distribution's default driver need not be a newer one."""
    if host.jetson:
        return Fix(f"move to a newer JetPack: {_ONLY_JETPACK}", risk="changes-system")
    return Fix(_where_and_then(host, what), risk="changes-system")


def _where_and_then(host: Host, what: str) -> str:
    if host.wsl:
        return f"{what} in Windows, never inside WSL, then run `wsl --shutdown`"
    if host.container:
        return f"{what} on the host, never in the image, and reboot"
    if host.windows:
        return f"{what} from nvidia.com, then restart Windows"
    return f"{what}, then reboot"
