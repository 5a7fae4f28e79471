from tests.rules.cases import Cases
from tests.support.loaders import job, running


class TestFdLimit(Cases):
    rule = "dataloader.fd-limit"
    machines = (running(job(open_files=900)),)
    near_miss_machines = (running(job(open_files=700)),)
