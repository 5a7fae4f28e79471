import pytest

pytest.register_assert_rewrite("tests.rules.cases")


def pytest_generate_tests(metafunc):
    if "firing" in metafunc.fixturenames:
        metafunc.parametrize("firing", metafunc.cls.firing())
    if "near_miss" in metafunc.fixturenames:
        metafunc.parametrize("near_miss", metafunc.cls.near_misses())
