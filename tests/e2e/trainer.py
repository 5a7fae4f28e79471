"""A real torch or Paddle training loop. Once its workers run, it writes their pids to --ready."""

import argparse
import json
import multiprocessing
import os
import time

import numpy

options = argparse.ArgumentParser()
options.add_argument("--framework", default="torch")
options.add_argument("--method", default="fork")
options.add_argument("--workers", type=int, default=2)
options.add_argument("--prefetch", type=int, default=2)
options.add_argument("--batch-mib", type=float, default=0.01)
options.add_argument("--batches", type=int, default=10**6)
options.add_argument("--epochs", type=int, default=1)
options.add_argument("--does", default="nothing")
options.add_argument("--file", default=__file__)
options.add_argument("--ready", default="/dev/null")
ARGS = options.parse_args()

if ARGS.framework == "paddle":
    from paddle.io import DataLoader, Dataset
else:
    from torch.utils.data import DataLoader, Dataset


class Samples(Dataset):
    def __init__(self):
        self.paths = [f"/data/{n:060}" for n in range(10**6 * (ARGS.does == "copy"))]
        self.kept, self.file, self.read = [], None, 0

    def __len__(self):
        return ARGS.batches

    def __getitem__(self, index):
        self.file = self.file or open(ARGS.file)  # noqa: SIM115
        self.read += 1
        if ARGS.does == "stick" and self.read > 1:
            time.sleep(600)
        if ARGS.does == "leak":
            self.kept.append(numpy.ones(2 << 20, "uint8"))
        if ARGS.does == "copy":
            sum(map(len, self.paths[self.read * 6000 : (self.read + 1) * 6000]))
        if ARGS.does == "fill-pipe":
            # A worker whose batches were all read ahead would end by itself.
            while self.read > 1 and not os.path.getsize(ARGS.ready):
                time.sleep(0.05)
            return "x" * 200_000
        return numpy.ones(int(ARGS.batch_mib * 2**20), "uint8"), index


def announce():
    workers = sorted(child.pid for child in multiprocessing.active_children())
    with open(ARGS.ready, "a") as file:
        file.write(json.dumps({"trainer": os.getpid(), "workers": workers}) + "\n")


def train():
    multiprocessing.set_start_method(ARGS.method, force=True)
    prefetch = {"prefetch_factor": ARGS.prefetch} if ARGS.workers else {}
    loader = DataLoader(Samples(), batch_size=1, num_workers=ARGS.workers, **prefetch)
    kept = []
    for epoch in range(ARGS.epochs):
        for step, batch in enumerate(loader):
            if (epoch, step) == (0, max(ARGS.workers - 1, 0)):
                announce()
                if ARGS.does == "fill-pipe":
                    time.sleep(600)
            if ARGS.does == "keep" and len(kept) < 100:
                kept.append(batch[0])
                continue
            time.sleep(0.3 if ARGS.does == "slow" else 0.05)


if __name__ == "__main__":
    if ARGS.does == "pool":
        with multiprocessing.get_context(ARGS.method).Pool(2) as pool:
            pool.map(time.sleep, [0.2, 0.2], 1)
            announce()
            time.sleep(600)
    elif ARGS.does == "detach":  # the trainer is itself a child whose launcher has gone
        multiprocessing.get_context("fork").Process(target=train).start()
        os._exit(0)
    else:
        train()
