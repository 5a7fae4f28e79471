from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.logs import OWN, SITE

XFORMERS = (
    "xFormers can't load C++/CUDA extensions. xFormers was built for:\n PyTorch 2.1.0+cu121 with "
    "CUDA 1201 (you have 2.3.0+cu121)\n"
)


class TestExtensionAbi(Cases):
    rule = "torch.extension-abi"
    machines = (
        Machine()
        .package("flash_attn", "2.8.3")
        .extension_errors(flash_attn="undefined symbol: _ZN3c10"),
        Machine().package("flash_attn", "2.7.4+cu12torch2.5"),
        Machine().package("xformers", "0.0.32", "torch==2.8.0"),
    )
    near_miss_machines = (
        Machine().package("flash_attn", "2.8.3+cu13torch2.14"),
        Machine()
        .package("flash_attn", "2.8.3")
        .extension_errors(flash_attn="No module named 'einops'"),
    )
    logs = (
        f"ImportError: {SITE}/mmcv/_ext.so: undefined symbol: _ZN3c104cuda9SetDeviceEi",
        XFORMERS,
    )
    near_miss_logs = (XFORMERS + OWN,)
