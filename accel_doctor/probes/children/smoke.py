"""Computes on the device named in argv, compares that with the CPU, and measures its rates."""

import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, List

    from accel_doctor.probes.children.prelude import describe, run, step, tell

TIMED_SIZE = 2048
RATED_SIZE, COPIED_BYTES = 4096, 64 << 20
# The best of many short rounds, so that neither a clock that is still rising nor a pause counts.
ROUNDS, LEAST_SECONDS = 5, 0.5


def with_gradients(operation: "Callable[..., Any]", inputs: "List[Any]", *to: "Any") -> "List[Any]":
    leaves = [tensor.to(*to).clone().requires_grad_() for tensor in inputs]
    result = operation(*leaves)
    (result * result).sum().backward()
    return [tensor.detach().cpu().double() for tensor in [result] + [leaf.grad for leaf in leaves]]


def relative_error(torch: "Any", operation: "Any", inputs: "List[Any]", device: str) -> float:
    expected = with_gradients(operation, inputs, "cpu", torch.float64)
    actual = with_gradients(operation, inputs, device, torch.float32)
    errors = [float((a - e).norm() / e.norm()) for a, e in zip(actual, expected)]
    return max(error if error < 1e9 else 1e9 for error in errors)  # NaN too


def matmul_seconds(matrix: "Any") -> float:
    times = []
    for _ in range(4):  # the first is a warm-up
        began = time.perf_counter()
        (matrix @ matrix)[0, 0].item()  # reading a value waits for the device
        times.append(time.perf_counter() - began)
    return min(times[1:])


def best_seconds(work: "Callable[[], Any]", repeats: int) -> float:
    times = []  # type: List[float]
    while len(times) < ROUNDS or sum(times) < LEAST_SECONDS:
        began = time.perf_counter()
        for _ in range(repeats):
            result = work()
        result.view(-1)[0].item()
        times.append(time.perf_counter() - began)
    return min(times) / repeats


def measure_rates(torch: "Any", device: str) -> None:
    is_gpu = device != "cpu"
    size, kind = (RATED_SIZE, torch.float16) if is_gpu else (RATED_SIZE // 8, torch.float32)
    matrix = torch.randn(size, size).to(device, kind)
    tell("matmul_tflops", 2 * size**3 / best_seconds(lambda: matrix @ matrix, 8) / 1e12)
    source = torch.ones(COPIED_BYTES, dtype=torch.uint8, pin_memory=is_gpu)
    target = torch.empty_like(source, device=device)
    seconds = best_seconds(lambda: target.copy_(source, non_blocking=True), 2)
    tell("copy_gb_s", COPIED_BYTES / seconds / 1e9)


def main() -> None:
    device = sys.argv[1]
    step("import torch", "import")
    import torch

    torch.manual_seed(0)
    cases = [
        ("matmul", torch.matmul, [(256, 256), (256, 256)]),
        ("convolution", torch.nn.functional.conv2d, [(4, 8, 32, 32), (16, 8, 3, 3)]),
    ]  # type: List[Any]
    for name, operation, shapes in cases:
        step(name, "import")  # the first kernel loads large libraries from disk
        try:
            inputs = [torch.randn(*shape) for shape in shapes]
            tell("relative_errors/" + name, relative_error(torch, operation, inputs, device))
        except Exception as error:
            tell("error", name + ": " + describe(error))
            return
    step("timing", "import")
    matrix = torch.randn(TIMED_SIZE, TIMED_SIZE)
    tell("speedup", matmul_seconds(matrix) / matmul_seconds(matrix.to(device)))
    try:
        measure_rates(torch, device)
    except RuntimeError as error:  # WSL, for one, has little pinned memory. The device still works.
        tell("rates_error", describe(error))


run(main)
