"""The GEMMs of language models beside their strongest peers. Arguments pick sections.

The section `int4` needs `pip install humming-kernels`.
"""

import copy
import sys
from collections.abc import Callable, Iterator
from functools import partial

import cute_rs
import torch
from timing import compare, copies, require_close, run, summarize
from torch import Tensor, nn
from torch.nn import functional

LLAMA_3_8B = [(6144, 4096), (4096, 4096), (28672, 4096), (4096, 14336)]
# Rows, N, K and experts.
GROUPS = [
    (8192, 14336, 4096, 8),
    (8192, 2816, 2048, 64),
    (1024, 2816, 2048, 64),
    (32768, 2048, 1408, 64),
    (32768, 1024, 2048, 256),
]


def normal(*shape: int, scale: float = 1.0) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16) * scale


def int4() -> Iterator[float]:
    from humming.layer import HummingLayer

    for n, k in LLAMA_3_8B:
        dense = nn.Linear(k, n, False, "cuda", torch.bfloat16).requires_grad_(False)
        layer = cute_rs.QuantizedLinear.from_linear(dense, 4, 128)
        ours = [copy.deepcopy(layer) for _ in range(copies(n * k // 2))]
        theirs = []
        for _ in ours:
            peer = HummingLayer(
                shape_n=n,
                shape_k=k,
                weight_config={"dtype": "int4", "group_size": 128},
                torch_dtype=torch.bfloat16,
            ).cuda()
            peer.load_from_unquantized(dense.weight)
            peer.transform()
            theirs.append(peer)
        for m in 1, 16, 64, 256, 2048:
            x = normal(m, k)
            require_close(layer(x), x @ layer.dequantize().T, 1e-2)
            # Rounding to 4 bits alone makes an error of 7%.
            require_close(theirs[0](x), dense(x), 0.15)
            calls = ([partial(own, x) for own in side] for side in (ours, theirs))
            yield compare(f"{m}x{n}x{k}", *calls)


def uneven_ends(rows: int, experts: int) -> Tensor:
    """The busiest expert has about ten times the rows of the idlest. PyTorch needs multiples of 8 along K."""
    shares = 10 ** (torch.arange(experts) * 0.618034).frac()
    return ((shares.cumsum(0) / shares.sum() * rows / 8).round() * 8).int().cuda()


def grouped(along_k: bool) -> Iterator[float]:
    for m, n, k, experts in GROUPS:
        ends = uneven_ends(m, experts)
        sets = [
            (normal(m, n).T, normal(m, k))
            if along_k
            else (normal(m, k), normal(experts, n, k).mT)
            for _ in range(copies(2 * experts * n * k))
        ]
        ours, theirs = (
            [partial(function, a, b, ends) for a, b in sets]
            for function in (cute_rs.grouped_mm, torch._grouped_mm)
        )
        require_close(ours[0](), theirs[0](), 1e-2)
        yield compare(f"{m}x{n}x{k}, {experts} experts", ours, theirs)


def stock_experts(
    x: Tensor, gate_up: Tensor, down: Tensor, choices: Tensor, weights: Tensor
) -> Tensor:
    experts, order = choices.flatten().sort()
    numbers = torch.arange(len(down), device=x.device)
    ends = torch.searchsorted(experts, numbers, right=True, out_int32=True)
    both = torch._grouped_mm(x[order // choices.shape[1]], gate_up.mT, ends)
    hidden = functional.silu(both[:, 0::2]) * both[:, 1::2]
    rows = torch._grouped_mm(hidden, down.mT, ends)[order.argsort()]
    return (rows.view(*choices.shape, -1) * weights[..., None]).sum(1)


def experts() -> Iterator[float]:
    stock = torch.compile(stock_experts, dynamic=False)
    for width, hidden, count, chosen in (4096, 14336, 8, 2), (2048, 768, 128, 8):
        gate_up = normal(count, 2 * hidden, width, scale=width**-0.5)
        down = normal(count, width, hidden, scale=hidden**-0.5)
        for tokens in 16, 4096:
            weights, choices = normal(tokens, count).softmax(1).topk(chosen)
            operands = normal(tokens, width), gate_up, down, choices, weights
            ours = partial(cute_rs.mixture_of_experts, *operands)
            theirs = partial(stock, *operands)
            require_close(ours(), theirs(), 2e-2)
            name = f"{tokens} tokens of {width}, {chosen} of {count} experts"
            yield compare(name, [ours], [theirs])


def stock_quantize(x: Tensor) -> tuple[Tensor, Tensor]:
    blocks = x.float().unflatten(1, (-1, 128))
    scales = blocks.abs().amax(2, keepdim=True) / 448
    return (blocks / scales).flatten(1).to(torch.float8_e4m3fn), scales.squeeze(2)


def scales_of(call: Callable[..., tuple[Tensor, Tensor]], *operands: object) -> Tensor:
    return call(*operands)[1]


def fp8() -> Iterator[float]:
    stock = torch.compile(stock_quantize, dynamic=False)

    def product_then_quantize(*operands: Tensor) -> tuple[Tensor, Tensor]:
        a, b, of_a, of_b = operands
        return stock(torch._scaled_mm(a, b, of_a, of_b, out_dtype=torch.bfloat16))

    for m, n, k in (64, 4096, 7168), (4096, 4096, 7168):
        xs = [normal(m, k) for _ in range(copies(2 * m * k))]
        ours = [partial(scales_of, cute_rs.quantize_fp8, x, "1x128") for x in xs]
        theirs = [partial(scales_of, stock, x) for x in xs]
        require_close(ours[0](), theirs[0](), 1e-6)
        yield compare(f"quantise {m}x{k} in 1x128", ours, theirs)

        a, of_a = stock(xs[0])
        sets = [
            (a, w.T, of_a.T.contiguous().T, of_w.T)
            for w, of_w in (
                cute_rs.quantize_fp8(normal(n, k), "128x128")
                for _ in range(copies(n * k))
            )
        ]
        ours = [partial(scales_of, cute_rs.quantized_scaled_mm, *own) for own in sets]
        theirs = [partial(scales_of, product_then_quantize, *own) for own in sets]
        require_close(ours[0](), theirs[0](), 1e-2)
        yield compare(f"{m}x{n}x{k} into FP8", ours, theirs)


def stock_loss(x: Tensor, weight: Tensor, target: Tensor) -> Tensor:
    return functional.cross_entropy(functional.linear(x, weight).float(), target)


def loss() -> Iterator[float]:
    # With max-autotune it spends minutes to choose the same kernels of cuBLAS.
    stock = torch.compile(stock_loss, dynamic=False)
    for m, n, k in (8192, 128256, 4096), (8192, 50257, 768):
        x = normal(m, k).requires_grad_()
        weight = normal(n, k, scale=k**-0.5).requires_grad_()
        operands = x, weight, torch.randint(n, (m,), device="cuda")
        ours, theirs = (
            partial(gradient, function, *operands)
            for function in (cute_rs.linear_cross_entropy, stock)
        )
        require_close(ours(), theirs(), 2e-2)
        yield compare(f"{m}x{n}x{k}", [ours], [theirs])
        print(f"    at the peak {peak_gib(ours):.2f} and {peak_gib(theirs):.2f} GiB")


def gradient(function: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    return torch.autograd.grad(function(*operands), operands[:2])[1]


def peak_gib(call: Callable[[], object]) -> float:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return (torch.cuda.max_memory_allocated() - before) / 2**30


if __name__ == "__main__":
    run(
        {
            "int4": lambda: summarize("int4 in groups of 128, and Humming", int4()),
            "rows": lambda: summarize("groups of rows, and PyTorch", grouped(False)),
            "depth": lambda: summarize("groups along K, and PyTorch", grouped(True)),
            "experts": lambda: summarize("a layer, and torch.compile", experts()),
            "fp8": lambda: summarize("FP8 results, and torch.compile", fp8()),
            "loss": lambda: summarize(
                "the loss's gradients, and torch.compile", loss()
            ),
        },
        sys.argv[1:],
    )
