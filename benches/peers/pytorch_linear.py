"""The Python package's `linear` beside PyTorch's, each called eagerly."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from cute_rs import linear
from torch.nn import functional

# An output layer whose rows are unaligned, an aligned layer, and two that are all overhead.
SHAPES = [(4096, 50257, 768), (4096, 4096, 4096), (16, 64, 64), (1, 2048, 2048)]
CALLS, ROUNDS = 20, 15


def microseconds(call: Callable[[], object]) -> tuple[float, float]:
    """The median time of a call on the host, and the mean until the device has finished."""
    torch.cuda.synchronize()
    times = [time.perf_counter()]
    for _ in range(CALLS):
        call()
        times.append(time.perf_counter())
    torch.cuda.synchronize()
    on_device = (time.perf_counter() - times[0]) / CALLS
    on_host = statistics.median(end - start for start, end in pairwise(times))
    return on_host * 1e6, on_device * 1e6


def main() -> None:
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, bf16")
    for m, n, k in SHAPES:
        for has_gradients in False, True:
            x, w, b = [
                torch.randn(shape, device="cuda")
                .bfloat16()
                .requires_grad_(has_gradients)
                for shape in [(1, m, k), (n, k), (n,)]
            ]
            calls = partial(linear, x, w, b), partial(functional.linear, x, w, b)
            torch.testing.assert_close(calls[0](), calls[1](), rtol=2e-2, atol=0.5)
            rounds = [[microseconds(call) for call in calls] for _ in range(ROUNDS)]
            for index, side in enumerate(["host", "device"]):
                ours, theirs = (
                    statistics.median(each[who][index] for each in rounds)
                    for who in (0, 1)
                )
                print(
                    f"{m}x{n}x{k}, {'with' if has_gradients else 'no'} gradients, {side}:"
                    f" ours {ours:.1f} µs, PyTorch {theirs:.1f} µs, {theirs / ours:.2f}x"
                )


if __name__ == "__main__":
    main()
