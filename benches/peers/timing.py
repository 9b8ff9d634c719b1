"""The method of `cute bench`, for PyTorch's callables: graphs, rotating operands, and a kernel between calls."""

import math
import statistics
import traceback
from collections.abc import Callable, Iterable, Sequence

import torch
from torch import Tensor

Call = Callable[[], Tensor]
ROUNDS = 15
# A graph runs for this long, so that its own launch hardly counts.
GRAPH_MICROSECONDS = 1000


def copies(nbytes: int) -> int:
    """How many sets of operands of this size overflow the L2 cache four times."""
    l2 = torch.cuda.get_device_properties(0).L2_cache_size
    return min(64, math.ceil(4 * l2 / nbytes))


def captured(work: Callable[[], object]) -> torch.cuda.CUDAGraph:
    """Warms `work` up and records it, in the current stream unless that is the default one, which cannot be captured."""
    current = torch.cuda.current_stream()
    stream = torch.cuda.Stream() if current == torch.cuda.default_stream() else current
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        work()
    return graph


def _in_turn(calls: Sequence[Call]) -> torch.cuda.CUDAGraph:
    def work() -> None:
        for call in calls:
            result = call()
            part = result.as_strided((min(result.numel(), 1024),), (1,))
            part.detach().to(torch.float32, copy=True)

    return captured(work)


def _replay(graph: torch.cuda.CUDAGraph) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end) * 1e3)


def _graph(calls: Sequence[Call]) -> tuple[torch.cuda.CUDAGraph, int]:
    once = _in_turn(calls)
    repeats = math.ceil(GRAPH_MICROSECONDS / min(_replay(once) for _ in range(2)))
    return once if repeats == 1 else _in_turn([*calls] * repeats), len(calls) * repeats


def microseconds(*sides: Sequence[Call]) -> list[float]:
    """Each side's median time for a call. A side has a call for each set of operands."""
    graphs = [_graph(side) for side in sides]
    times: list[list[float]] = [[] for _ in sides]
    turns = list(zip(times, graphs))
    for _ in range(ROUNDS):
        for own, (graph, calls) in turns:
            own.append(_replay(graph) / calls)
        turns.reverse()
    return [statistics.median(own) for own in times]


def require_close(found: Tensor, expected: Tensor, error: float) -> None:
    """Raises unless the relative error, in the 2-norm, is at most `error`."""
    relative = (found.float() - expected.float()).norm() / expected.float().norm()
    if not relative <= error:
        raise AssertionError(f"the relative error is {relative}, over {error}")


def compare(name: str, ours: Sequence[Call], theirs: Sequence[Call]) -> float:
    """Prints a row, and returns the peer's time over ours."""
    own, peer = microseconds(ours, theirs)
    print(f"  {name:44} {own:9.1f} µs {peer:9.1f} µs {peer / own:6.3f}", flush=True)
    return peer / own


def summarize(title: str, rows: Iterable[float]) -> None:
    """Prints `title`, then lets `rows` print themselves, and then their mean and worst."""
    print(f"\n{title}")
    ratios = list(rows)
    mean = statistics.geometric_mean(ratios)
    print(f"  geometric mean {mean:.3f}, worst {min(ratios):.3f}")


def run(sections: dict[str, Callable[[], None]], wanted: Sequence[str]) -> None:
    """Runs the `wanted` sections, or all. One that fails does not stop the others."""
    if unknown := set(wanted) - set(sections):
        raise SystemExit(f"{sorted(unknown)} are not among {list(sections)}")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    failed = []
    for name in wanted or sections:
        try:
            sections[name]()
        except (AssertionError, ImportError, RuntimeError, TypeError, ValueError):
            traceback.print_exc()
            failed.append(name)
    if failed:
        raise SystemExit(f"{failed} failed")
