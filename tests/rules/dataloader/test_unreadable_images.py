from tests.rules.cases import Cases
from tests.support.loaders import dataset
from tests.support.logs import IN_A_WORKER, OWN, QUEUE
from tests.tickets.pasted import said, triage

_ERROR = "PIL.UnidentifiedImageError: cannot identify image file '/data/b.jpg'\n"


class TestUnreadableImages(Cases):
    rule = "dataloader.unreadable-images"
    machines = (dataset((500, 375), (500, 375), unreadable=1),)
    near_miss_machines = (dataset((500, 375), (500, 375)),)
    logs = (IN_A_WORKER + _ERROR, _ERROR + QUEUE)
    near_miss_logs = (
        "WARNING: /data/b.jpg: ignoring corrupt image: cannot identify image file '/data/b.jpg'",
        _ERROR + "The sample was skipped.\n" + OWN,
    )

    def test_the_environment_is_not_blamed(self):
        assert "The environment is not at fault" in said(triage(IN_A_WORKER + _ERROR))
