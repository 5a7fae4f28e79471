from tests.rules.cases import Cases
from tests.support.loaders import dataset


class TestUnreadableImages(Cases):
    rule = "dataloader.unreadable-images"
    machines = (dataset((500, 375), (500, 375), unreadable=1),)
    near_miss_machines = (dataset((500, 375), (500, 375)),)
