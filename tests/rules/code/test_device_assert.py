import pytest

from tests.rules.cases import Cases
from tests.tickets.pasted import triage


class TestDeviceAssert(Cases):
    rule = "code.device-assert"
    logs = ("CUDA error: device-side assert triggered",)
    near_miss_logs = ("Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions.",)

    @pytest.mark.parametrize(
        ("assertion", "meaning"),
        [
            ("t >= 0 && t < n_classes", "A label"),
            ("srcIndex < srcSelectDimSize", "An index"),
            ("input_val >= zero && input_val <= one", "The input"),
            ("probability >= 0", "A kernel's assertion"),
        ],
    )
    def test_the_assertion_is_explained_and_quoted(self, assertion, meaning):
        text = triage(f"Assertion `{assertion}` failed.\n{self.logs[0]}").text(self.rule)
        assert text.startswith(meaning)
        assert assertion in text
