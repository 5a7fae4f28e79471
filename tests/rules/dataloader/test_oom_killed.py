from tests.machines import room
from tests.rules.cases import Cases
from tests.support.loaders import asked, watched
from tests.support.logs import QUEUE


class TestOomKilled(Cases):
    rule = "dataloader.oom-killed"
    machines = (watched(endings=[(61, 3, 9)], kills=[[60, 1]]),)
    near_miss_machines = (asked().replace(room=room(oom_kills=3)),)
    logs = ("DataLoader process (pid 7) exited is killed by signal: Killed.\n" + QUEUE,)
