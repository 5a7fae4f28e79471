from tests.rules.cases import Cases
from tests.support.logs import new_oom, old_oom


class TestFragmented(Cases):
    rule = "memory.fragmented"
    logs = (old_oom(4, 14, 1, 22), new_oom(4, 1, 23, 14, 8.5))
    near_miss_logs = ("set max_split_size_mb to avoid fragmentation",)
