from tests.rules.cases import Cases
from tests.support.files import with_script


class TestInvalidOrdinal(Cases):
    rule = "visibility.invalid-ordinal"
    machines = (with_script('x.to("cuda:2")'),)
    near_miss_machines = (with_script('x.to("cuda:1")'),)
