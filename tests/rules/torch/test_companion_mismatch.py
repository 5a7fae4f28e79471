from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import SITE


class TestCompanionMismatch(Cases):
    rule = "torch.companion-mismatch"
    machines = (
        Machine().package("torchvision", "0.23.0", "torch (==2.8.0)"),
        Machine().package("torchvision", "0.29.1+cu126", "torch>=2.14.0"),
        Machine().package("torchvision", "0.20.1", "torch"),
        Machine().package("torchaudio", "2.11.0+cu132", "torch>=2.11"),
        Machine()
        .package("torchvision", "0.29.1")
        .extension_errors(torchvision="operator torchvision::nms does not exist"),
    )
    near_miss_machines = (
        Machine().package("torchvision", "0.29.0+cu132", "torch (>=2.14.0)"),
        Machine().package("torchvision", "0.29.0", "torch==2.14.0+cu130"),
        Machine().package("torchaudio", "2.11.1+cu132", "torch>=2.11"),
        Machine()
        .torch("2.9.0a0+50eac81.nv25.09")
        .package("torchvision", "0.24.0a0", "torch==2.9.0a0+50eac81"),
    )
    logs = (
        "torch==2.1.0\ntorchvision==0.18.0",
        f"OSError: {SITE}/torchaudio/lib/libtorchaudio.so: undefined symbol: _ZN2at4_ops3addE",
    )
    near_miss_logs = (
        "torch==2.3.0\ntorchvision==0.18.0",
        "torch==2.1.0\npip install torchvision==0.18.0",
    )
