from tests.machines import Machine, process
from tests.rules.cases import Cases
from tests.support.loaders import job, running


class TestOrphans(Cases):
    rule = "dataloader.orphans"
    machines = (
        Machine().set("loaders", orphans=[process(61, pss_mib=90, files=["/data/a.lmdb"])]),
    )
    near_miss_machines = (Machine().set("loaders", unknown=[61]), running(job()))
