"""The rules on data loaders, which live jobs, plans and tickets all raise."""

from __future__ import annotations

from accel_doctor.api import Rule

ORPHANS = Rule(
    "dataloader.orphans",
    "Workers of a killed run are still alive",
    symptom="Memory stays taken and dataset files stay open after training was killed.",
    cause="Paddle's workers never notice that their trainer is gone. torch's do not under "
    "forkserver, when stuck in __getitem__, or when blocked on a full pipe.",
    fix="`accel-doctor reclaim` shows them, and ends them with --yes.",
    ignore_when="You are about to debug those processes.",
    sources="Measured with torch 2.13 and Paddle 3.3.",
)
SHM_TOO_SMALL = Rule(
    "dataloader.shm-too-small",
    "/dev/shm cannot hold the batches in flight",
    symptom='"unable to allocate shared memory", "No space left on device" or "Bus error" from a '
    "worker.",
    cause="Workers hand batches over through /dev/shm. Each loader of each rank keeps workers x "
    "prefetch + 1 of them there, and up to 2 more at the hand-over. Docker's default is 64 MiB.",
    fix="Give the container more with --shm-size or a memory-backed volume, or use fewer workers.",
    ignore_when="You load with num_workers=0, or your batches are tiny.",
    sources="Measured with torch 2.13 and Paddle 3.3.",
    explains=("dataloader.reader-failed",),
)
MEMORY_PRESSURE = Rule(
    "dataloader.memory-pressure",
    "A job and its workers are close to their memory limit",
    symptom='"DataLoader worker is killed by signal: Killed", some way into training.',
    cause="Each worker costs its own private memory and its prefetched batches. The limit is the "
    "job's cgroup where it has one, which `free` does not show.",
    fix="Use fewer workers or a smaller prefetch factor, or raise the limit.",
    ignore_when="The job has run for whole epochs at this level.",
    sources="The kernel's cgroup v1 and v2 documentation.",
    explains=("dataloader.reader-failed",),
    listed_after=("dataloader.shm-too-small", "dataloader.oom-killed", "dataloader.orphans"),
)
MEMORY_GROWTH = Rule(
    "dataloader.memory-growth",
    "A job's memory grows while it runs",
    symptom="Training is killed after hours, or always at the same point of an epoch.",
    cause="Either a leak, which keeps allocating, or copy-on-read: a forked worker that reads a "
    "Python object writes its reference count, and so copies its page. That ends after one pass.",
    fix="For copy-on-read, keep the dataset's lists in NumPy arrays with a fixed dtype. For a "
    "leak, find what __getitem__ or the training loop keeps.",
    ignore_when="It is a cache that you have sized.",
    sources="Measured with torch 2.13 and Paddle 3.3.",
    listed_after=("dataloader.shm-too-small", "dataloader.oom-killed"),
)
OOM_KILLED = Rule(
    "dataloader.oom-killed",
    "The kernel killed a process for lack of memory",
    symptom='"DataLoader worker is killed by signal: Killed", or "workers exit unexpectedly" with '
    "no "
    "exception above it.",
    cause="The job reached its cgroup's limit, or the host ran out. This is not GPU memory.",
    fix="Use fewer workers, or raise the limit. `accel-doctor dataloader --watch 60` shows why.",
    ignore_when="It is info: the counter has no date, and the kill may have been another job's.",
    sources="Measured with torch 2.13 and Paddle 3.3.",
    explains=("dataloader.reader-failed",),
    listed_after=("dataloader.shm-too-small", "dataloader.oversized-images"),
)
FD_LIMIT = Rule(
    "dataloader.fd-limit",
    "A job is running out of file descriptors",
    symptom='"Too many open files", or "received 0 items of ancdata".',
    cause="Each tensor from a worker holds a descriptor for as long as the trainer keeps it.",
    fix="Keep clones of batches instead of the batches, raise `ulimit -n`, or use the file_system "
    "sharing strategy.",
    ignore_when="The count is steady.",
    sources="Measured with torch 2.13 and Paddle 3.3.",
    explains=("dataloader.reader-failed",),
    listed_after=("dataloader.shm-too-small",),
)
CUDA_FORK = Rule(
    "dataloader.cuda-fork",
    "A forked worker uses CUDA",
    symptom='"Cannot re-initialize CUDA in forked subprocess", or "initialization error" in a '
    "worker.",
    cause="A fork cannot use the CUDA that its parent has started. A dataset, transform or "
    "collate_fn that makes or reads a GPU tensor does just that.",
    fix="Keep them on the CPU and move batches in the training loop, or start workers with spawn.",
    sources="torch/cuda/__init__.py.",
    explains=("dataloader.reader-failed", "driver.init-failed"),
    listed_after=("dataloader",),
)
READER_FAILED = Rule(
    "dataloader.reader-failed",
    "A worker died or raised, and the machine shows no cause",
    symptom='"Blocking queue is killed because the data reader raises an exception", or '
    '"DataLoader '
    'worker exited unexpectedly".',
    cause="These lines name no cause. The usual ones: the dataset's own exception, too little "
    "memory, too little /dev/shm, leftovers of an earlier run, oversized images.",
    fix="Run once with num_workers=0 to see the dataset's own exception. If that works, run "
    "`accel-doctor dataloader --watch 60` beside the job.",
    sources="Measured with torch 2.13 and Paddle 3.3.",
)
OVERSIZED_IMAGES = Rule(
    "dataloader.oversized-images",
    "Some images are huge once decoded",
    symptom="Workers are killed at random points, or the GPU waits for data.",
    cause="A small file can decode to gigabytes, before any transform shrinks it. Raised from 20 "
    "megapixels, and from 8 when that is 25 times the median.",
    fix="Shrink them once, on disk, and rescale their annotations by the same factor.",
    ignore_when="Your dataset reads them in tiles.",
    explains=("dataloader.reader-failed",),
    listed_after=("dataloader.shm-too-small",),
)
UNREADABLE_IMAGES = Rule(
    "dataloader.unreadable-images",
    "Some images are empty or have no image header",
    symptom='"cannot identify image file", or None from cv2.imread, in the middle of an epoch.',
    cause="A download or copy was cut short, a link is broken, or macOS added its ._ files.",
    fix="Fetch them again, or remove them with their annotations.",
    ignore_when="Your dataset never opens them.",
)
