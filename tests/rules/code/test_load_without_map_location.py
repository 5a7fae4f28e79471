from tests.rules.cases import Cases
from tests.support.files import no_gpu, with_script


class TestLoadWithoutMapLocation(Cases):
    rule = "code.load-without-map-location"
    machines = (with_script('torch.load("m.pt")', no_gpu()),)
    near_miss_machines = (
        with_script('torch.load("m.pt")'),
        with_script('torch.load("m.pt", "cpu")', no_gpu()),
    )
