"""Why a loader's workers died. Their last line names no cause, so the lines above it do."""

from __future__ import annotations

from accel_doctor.api import Fix, Verdicts, sign, ticket_check
from accel_doctor.facts.host import Host
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor_checks.dataloader.fixes import SHARE_BY_NAME, more_shm
from accel_doctor_checks.dataloader.rules import (
    CUDA_FORK,
    FD_LIMIT,
    MEMORY_GROWTH,
    MEMORY_PRESSURE,
    OOM_KILLED,
    OVERSIZED_IMAGES,
    READER_FAILED,
    SHM_TOO_SMALL,
)

NO_SHM = sign(
    "insufficient shared memory",
    "killed by signal: Bus error",
    "out of shared memory",
    "unable to write to file </torch",
    "unable to allocate shared memory",
    "unable to resize file </torch",
    "Error while creating shared memory segment /dev/shm",
    "/dev/shm … No space left on device",
    "Unexpected bus error encountered",
    "raise your shared memory limit",
    "unable to write to file </paddle",
)
NO_FILES = sign(
    "received 0 items of ancdata",
    "Too many open files",
    "unable to open shared memory object … in read-write mode",
    "Communication with the workers is no longer possible",
)
KILLED = sign(
    "killed by signal: Killed",
    "Out of memory: Killed process",
    "Out of memory: Kill process",
    "invoked oom-killer",
    "oom-kill event",
    "oom_kill event",
    "OOMKilled",
    "exitcode: -9",
    "Signal 9 (SIGKILL) received",
    "terminated with signal SIGKILL",
    "died with <Signals.SIGKILL",
    "exited with code 137",
    "exits with return code = -9",
)
NO_RAM = sign(
    "OSError: [Errno 12] Cannot allocate memory",
    "unable to mmap … Cannot allocate memory",
    "DefaultCPUAllocator: can't allocate memory",
    "DefaultCPUAllocator: not enough memory",
    "WinError 1455",
    "paging file is too small",
    "Couldn't open shared file mapping … 1455",
    "Caught MemoryError in DataLoader",
    "caught MemoryError with message",
    "_ArrayMemoryError",
)
FORKED = sign(
    "re-initialize CUDA in forked subprocess",
    "To use CUDA with multiprocessing",
    "Cannot re-initialize XPU in forked",
)
NOT_STARTED = sign(
    "CUDA error: initialization error",
    "cuda runtime error (3): initialization error",
    "CUDA error(3), initialization error",
    "cudaErrorInitializationError",
    "CUDA_ERROR_NOT_INITIALIZED",
    "error=3 : initialization error",
)
HUGE_IMAGE = sign(
    "could be decompression bomb",
    "DecompressionBombError",
    "DecompressionBombWarning",
    "CV_IO_MAX_IMAGE_PIXELS",
)
QUEUE_KILLED = sign(
    "Blocking queue is killed",
    "Expected killed_ != true",
    "because the data reader raises an exception",
)
DIED = sign(
    "DataLoader worker … exited unexpectedly",
    "workers exit unexpectedly",
    "DataLoader worker … is killed by signal",
    "DataLoader process … exited",
    "Unexpected segmentation fault encountered in",
    "Your reader has raised an exception",
)
PASSED_ON = sign("Caught … in DataLoader worker process")
_IN_A_WORKER = r"(?i)worker|dataloader|fork|multiprocessing|collate_fn|__getitem__"
_HOST_MEMORY_IN_USE = (
    r"(?i)\b(?:Mem: \S+ |(?:RAM|RSS|CPU mem\w*)(?: used| usage)? ?[:=] ?)(\d+\.?\d*)"
)
_SAID_TO_GROW = (
    r"(?i)(?<!GPU )\b(?:memory|RAM|RSS)\b.{0,40}\b(?:climb|grow|increas|leak)|内存.{0,9}[涨增泄]"
)
_SMALL_SHM = r"\b64M .*/dev/shm$"
_WATCH = Fix(
    "beside the next run, see what its workers take",
    [["accel-doctor", "dataloader", "--watch", "60"]],
)
_FEWER = Fix("use fewer workers or a smaller batch, or give the job more host memory")


def _death(ticket: Ticket) -> str:
    return ticket.shows(QUEUE_KILLED) or ticket.shows(DIED)


@ticket_check(SHM_TOO_SMALL)
def no_shm(ticket: Ticket, host: Host) -> Verdicts:
    small = ticket.line_with(_SMALL_SHM)
    if not small and not ticket.line_with(r"shm[-_]size|ipc[= ]host"):
        small = ticket.line_with(r"docker run\b")  # which then has 64 MiB
    symptom = _death(ticket) or ticket.line_with(r"Errno 28\] No space left on device$")
    explained = ticket.shows(KILLED) or ticket.line_with(r"[Cc]aught \w+ (?:in|with)")
    quote = ticket.shows(NO_SHM) or ticket.line_with(r"^Bus error" if host.container else r"(?!)")
    if quote := quote or (symptom if small and not explained else ""):
        fixes = more_shm(host if host.container else None, 8192)
        summary = "/dev/shm is too small for the batches in flight."
        yield SHM_TOO_SMALL.reported(summary, [quote, small], *fixes, Fix("use fewer workers"))


@ticket_check(FD_LIMIT)
def no_files(ticket: Ticket) -> Verdicts:
    if quote := ticket.shows(NO_FILES):
        yield FD_LIMIT.reported(
            "The job has run out of file descriptors.",
            [quote],
            Fix("raise the limit in the shell that starts it", [["ulimit", "-n", "65536"]]),
            SHARE_BY_NAME,
        )


@ticket_check(OVERSIZED_IMAGES)
def huge_image(ticket: Ticket, failure: Failure) -> Verdicts:
    quote = ticket.shows(HUGE_IMAGE)
    if quote and not ("Warning" in quote and failure.is_elsewhere):
        yield OVERSIZED_IMAGES.reported(
            "The dataset has an image that is huge once decoded.",
            [quote],
            Fix(
                "list them, with your folder for DIR, and shrink them",
                [["accel-doctor", "dataloader", "--dataset", "DIR"]],
            ),
            severity="warning" if "Warning" in quote else "error",
        )


@ticket_check(OOM_KILLED)
def killed(ticket: Ticket) -> Verdicts:
    if quote := ticket.shows(KILLED) or ticket.line_with(r"^Killed$|\b\d+ Killed\b"):
        summary = (
            "A process was killed, as the kernel does when host memory runs out. This is not GPU "
            "memory."
        )
        yield OOM_KILLED.reported(summary, [quote], _FEWER, _WATCH)


@ticket_check(MEMORY_PRESSURE)
def no_ram(ticket: Ticket, host: Host) -> Verdicts:
    if quote := ticket.shows(NO_RAM) or ticket.line_with("页面文件太小"):
        paging = [Fix("enlarge Windows' paging file", risk="changes-system")] * host.windows
        summary = "The host has too little memory for the job and its workers."
        yield MEMORY_PRESSURE.reported(summary, [quote], _FEWER, *(paging or [_WATCH]))


@ticket_check(MEMORY_GROWTH)
def growth(ticket: Ticket, failure: Failure) -> Verdicts:
    samples = list(ticket.matches(_HOST_MEMORY_IN_USE))
    used = [float(sample[1]) for sample in samples]
    rises = len(used) > 2 and used == sorted(used) and used[-1] > 1.3 * used[0]
    lines = (
        [samples[0].group(), samples[-1].group()] if rises else [ticket.line_with(_SAID_TO_GROW)]
    )
    if any(lines) and ticket.line_with(r"(?i)loader|workers"):
        summary = "Host memory grows while the loader runs."
        fix = _WATCH._replace(description="beside the next run, tell a leak from copy-on-read")
        yield from failure.as_side_note(MEMORY_GROWTH.reported(summary, lines, fix))


@ticket_check(CUDA_FORK)
def forked(ticket: Ticket) -> Verdicts:
    worker = ticket.line_with(_IN_A_WORKER)
    if quote := ticket.shows(FORKED) or (ticket.shows(NOT_STARTED) if worker else ""):
        yield CUDA_FORK.reported(
            "A forked worker uses CUDA, which its parent had already started.",
            [quote, worker],
            Fix(
                "keep the dataset and collate_fn on the CPU, and move each batch in the training "
                "loop"
            ),
            Fix('start the workers afresh: DataLoader(..., multiprocessing_context="spawn")'),
        )


@ticket_check(READER_FAILED)
def reader_failed(ticket: Ticket, failure: Failure) -> Verdicts:
    alone = Fix("run once with num_workers=0, which shows the dataset's own exception")
    if not (quote := _death(ticket)):
        if failure.own_error and (quote := ticket.shows(PASSED_ON)):
            summary = "The dataset's own code raised this exception. The loader only passes it on."
            yield READER_FAILED.reported(summary, [quote], alone, severity="info")
        return
    caught = ticket.line_with(r"worker\(\d+\) caught \w+")
    if failure.own_error or caught:
        guard = ticket.search("bootstrapping phase|freeze_support")
        fix = Fix(
            'put the training code under `if __name__ == "__main__":`'
            if guard
            else "mend the data or the code that this exception points at"
        )
        summary = "The dataset's own code raised an exception. The last line is only its echo."
        yield READER_FAILED.reported(summary, [caught, failure.own_error, quote], fix, alone)
        return
    yield READER_FAILED.reported(
        "A worker died or raised, and the ticket does not show why.",
        [
            quote,
            "The likely causes: the dataset's own exception (ask for the lines above this one), "
            "too little host memory, too little /dev/shm, leftovers of an earlier run, oversized "
            "images.",
        ],
        _WATCH._replace(description="beside the next run, tell these apart"),
        alone,
    )
