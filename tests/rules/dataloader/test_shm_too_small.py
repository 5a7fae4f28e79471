from tests.machines import Machine, room
from tests.rules.cases import Cases
from tests.support.loaders import job, planned, running, watched
from tests.support.logs import QUEUE


class TestShmTooSmall(Cases):
    rule = "dataloader.shm-too-small"
    machines = (
        Machine().replace(room=room(shm_mib=64)),
        running(job(shm_mib=1024, shm_free_mib=20)),
        planned(4, 100, shm_mib=899),
        planned(4, 100, shm_mib=32000, shm_free_mib=1000),
        watched(endings=[(61, 3, 7)]),
    )
    near_miss_machines = (
        planned(4, 100, shm_mib=1100),
        planned(0, 100, shm_mib=64),
        planned(2, 1, shm_mib=64),
        running(job(shm_mib=500_000, shm_free_mib=20_000)),
    )
    logs = ("ERROR: Unexpected BUS error encountered in DataLoader worker.\n" + QUEUE,)
