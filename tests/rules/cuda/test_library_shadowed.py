from tests.machines import Machine, child
from tests.rules.cases import Cases
from tests.support.logs import SITE
from tests.support.setups import GRAPH, JITLINK, UNDEFINED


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
    )
