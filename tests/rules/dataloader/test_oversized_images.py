from tests.rules.cases import Cases
from tests.support.loaders import dataset
from tests.support.logs import OWN
from tests.tickets.pasted import triage

_SIZE = "Image size (190000000 pixels) exceeds limit, could be decompression bomb DOS attack."
_WARNING = f"Image.py:3442: DecompressionBombWarning: {_SIZE}\n"
_ERROR = f"PIL.Image.DecompressionBombError: {_SIZE}\n"


class TestOversizedImages(Cases):
    rule = "dataloader.oversized-images"
    machines = (dataset((6000, 4000), (6000, 4000)), dataset((500, 375), (4000, 3000)))
    near_miss_machines = (dataset((4032, 3024), (4032, 3024)), dataset((32, 32), (1920, 1080)))
    logs = (_ERROR, _WARNING, _SIZE)
    near_miss_logs = (_WARNING + OWN, "Image.MAX_IMAGE_PIXELS = None  # the slides are large")

    def test_an_earlier_warning_does_not_soften_the_error(self):
        assert triage(_WARNING)["status"] == "warning"
        assert triage(_WARNING + _ERROR)["status"] == "error"
