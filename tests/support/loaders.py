"""Jobs, plans and datasets for the `dataloader.` rules."""

from tests.machines import Machine, process, room


def job(open_files=20, workers=4, **limits):
    sizes = {"pss_mib": 2000, "uss_mib": 1500, "shared_mib": 600, "file_limits": [1024, 4096]}
    return {
        "trainer": process(60, open_files=open_files, **sizes),
        "workers": [process(61 + n, open_files=20, **sizes) for n in range(workers)],
        "kind": "torch, fork",
        "room": room(**limits),
    }


def running(*jobs):
    return Machine().set("loaders", jobs=list(jobs))


def asked(**request):
    return Machine().set("request", command="dataloader", **request)


def planned(workers, batch_mib, **limits):
    return asked(workers=workers, batch_mib=batch_mib).replace(room=room(**limits))


def watched(allocated=lambda t: 500, charged=lambda t: 100, endings=(), kills=()):
    series = {"allocated": allocated, "charged": charged}
    track = {name: [[t, at(t)] for t in range(40)] for name, at in series.items()}
    ended = [
        {"pid": pid, "trainer": 60, "second": second, "status": status, "named": True}
        for pid, second, status in endings
    ]
    tracks = [{"pid": 61, "trainer": 60, **track}]
    seen = {"seconds": 40, "jobs": [job()], "tracks": tracks, "endings": ended}
    return asked(watch_s=40).replace(watch={**seen, "oom_kills": list(kills)})


def dataset(usual, largest, unreadable=0):
    images = {
        "folder": "/data",
        "measured": 100,
        "spread": [[usual[0] * usual[1], 99], [largest[0] * largest[1], 1]],
        "largest": [["/data/a.jpg", *largest]],
        "unreadable": unreadable,
        "examples": [["/data/b.jpg", "empty"]] * unreadable,
        "closed_folders": [],
        "complete": True,
    }
    return asked(path="/data").replace(images=images)
