import pytest

from tests.machines import Machine, child
from tests.rules.cases import Cases
from tests.support.logs import SITE
from tests.support.setups import GRAPH, JITLINK, UNDEFINED
from tests.tickets.pasted import triage


def loader_trace(folder):
    return (
        f"file=libnvJitLink.so.12 [0];  needed by {SITE}/nvidia/lib/libcusparse.so.12 [0]\n"
        f"  trying file={folder}/libnvJitLink.so.12\n"
        "file=libnvJitLink.so.12 [0];  generating link map\n"
    )


class TestLibraryShadowed(Cases):
    rule = "cuda.library-shadowed"
    machines = (
        Machine().offers(GRAPH).imports(cudnn_runtime_version=[9, 1, 0], libraries=[GRAPH]),
        Machine()
        .offers(JITLINK)
        .import_fails(UNDEFINED)
        .replace(torch_clean_import=child(imported=True)),
    )
    near_miss_machines = (
        Machine().offers(GRAPH),
        Machine().offers(JITLINK).imports(libraries=[JITLINK]),
    )
    logs = (
        f"ImportError: {SITE}/torch/lib/libcusparse.so.12: undefined symbol: "
        "__nvJitLinkAddData_12_1",
        loader_trace("/usr/local/cuda/lib64"),
    )
    near_miss_logs = (
        f"export LD_LIBRARY_PATH=/usr/local/cuda/lib64\n{loader_trace(f'{SITE}/nvidia/lib')}",
        "ImportError: /usr/lib/libcurl.so.4: undefined symbol: nghttp2_option_set",
    )


@pytest.mark.parametrize(
    ("value", "command"),
    [
        ("/usr/local/cuda/lib64:/opt/mpi/lib", "export LD_LIBRARY_PATH=/opt/mpi/lib"),
        ("/usr/local/cuda/lib64:$LD_LIBRARY_PATH", "unset LD_LIBRARY_PATH"),
        (
            "/usr/local/cuda/compat:/usr/local/cuda/lib64",
            "export LD_LIBRARY_PATH=/usr/local/cuda/compat",
        ),
        ("/opt/lib:/usr/lib/wsl/lib", "export LD_LIBRARY_PATH=/usr/lib/wsl/lib"),
        ("/usr/local/nvidia/lib64", None),
    ],
)
def test_a_logs_fix_keeps_the_folder_that_leads_to_the_driver(value, command):
    log = f"export LD_LIBRARY_PATH={value}\n{TestLibraryShadowed.logs[0]}"
    assert triage(log).command() == command
