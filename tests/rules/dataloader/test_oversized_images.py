from tests.rules.cases import Cases
from tests.support.loaders import dataset


class TestOversizedImages(Cases):
    rule = "dataloader.oversized-images"
    machines = (dataset((6000, 4000), (6000, 4000)), dataset((500, 375), (4000, 3000)))
    near_miss_machines = (dataset((4032, 3024), (4032, 3024)), dataset((32, 32), (1920, 1080)))
    logs = ("PIL.Image.DecompressionBombError: Image size (4 pixels)",)
