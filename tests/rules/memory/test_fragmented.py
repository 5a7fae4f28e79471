from tests.rules.cases import Cases
from tests.support.logs import fixes_for, new_oom, old_oom


class TestFragmented(Cases):
    rule = "memory.fragmented"
    logs = (old_oom(4, 14, 1, 22), new_oom(4, 1, 23, 14, 8.5))
    near_miss_logs = (
        "Allocated 14.00 GiB, reserved 22.00 GiB. Set max_split_size_mb to avoid fragmentation.",
    )

    def test_an_old_torch_and_windows_get_the_older_setting(self):
        advice = "If reserved memory is >> allocated memory try setting max_split_size_mb"
        assert "expandable_segments:True" in fixes_for(new_oom(4, 1, 23, 14, 8.5))[0]
        assert "max_split_size_mb:128" in fixes_for(old_oom(4, 14, 1, 22) + advice)[0]
        assert "max_split_size_mb:128" in fixes_for("Windows 11\n" + new_oom(4, 1, 23, 14, 8.5))[0]
