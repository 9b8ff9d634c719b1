"""Randomly initialised models from transformers, with and without `accelerate`."""

import argparse
import copy
import random
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import cute_rs
import torch
import transformers
from torch.nn.attention import SDPBackend, sdpa_kernel

CONFIGS = {
    "llama": transformers.LlamaConfig(
        vocab_size=128256, hidden_size=2048, intermediate_size=8192, num_hidden_layers=16,
        num_attention_heads=32, num_key_value_heads=8, tie_word_embeddings=True,
    ),
    "gpt2": transformers.GPT2Config(attn_pdrop=0, embd_pdrop=0, resid_pdrop=0),
}  # fmt: skip
BATCH, LENGTH, ROUNDS, STALL_STEPS = 4, 1024, 15, 50

Step = Callable[[], torch.Tensor]


def tokens(batch: int, length: int) -> torch.Tensor:
    return torch.arange(batch * length, device="cuda").view(batch, length) * 7 % 50000


def decode(model: Any, call: Any) -> Step:
    """One token, after half a context that is in a cache of fixed size."""
    cache = transformers.StaticCache(config=model.config, max_cache_len=LENGTH)
    token, position = tokens(1, 1), torch.tensor([[LENGTH // 2]], device="cuda")
    mask = (torch.arange(LENGTH, device="cuda") < LENGTH // 2).view(1, 1, 1, -1)
    with torch.no_grad():
        model.eval()(tokens(1, LENGTH // 2), past_key_values=cache)

    @torch.no_grad()
    def step() -> torch.Tensor:
        return call(
            token, attention_mask=mask, position_ids=position, past_key_values=cache
        ).logits

    return step


def prefill(model: Any, call: Any) -> Step:
    model.eval()
    prompt = tokens(1, LENGTH)
    return torch.no_grad()(lambda: call(prompt, use_cache=False).logits)


def training(model: Any, call: Any, length: int = LENGTH) -> Step:
    model.train()
    batch = tokens(BATCH, length)

    def step() -> torch.Tensor:
        model.zero_grad()
        loss = call(batch, labels=batch, use_cache=False).loss
        loss.backward()
        return loss.detach()

    return step


def in_graph(step: Step) -> Step:
    graph = torch.cuda.CUDAGraph()
    step()
    with torch.cuda.graph(graph):
        result = step()

    def replay(owner_of_inputs: Step) -> torch.Tensor:
        graph.replay()
        return result

    return partial(replay, step)


def milliseconds(step: Step) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e3


def compare(name: str, steps: list[Step]) -> float:
    """Checks that ours agrees with PyTorch's, and returns the ratio of their times."""
    found, expected = (step().float() for step in steps)
    assert (found - expected).norm() <= 0.03 * expected.norm(), name
    rounds = [[milliseconds(step) for step in steps] for _ in range(ROUNDS)]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"{name}: ours {ours:.2f} ms, stock {theirs:.2f} ms, {theirs / ours:.3f}x",
        flush=True,
    )
    return theirs / ours


def longest_stall(model: Any) -> float:
    """The most that a training step of a new length takes longer than its repetition.

    PyTorch's own attention here is its flash kernel, since cuDNN compiles for each length.
    """
    lengths = random.Random(0).sample(range(16, LENGTH), STALL_STEPS)
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        training(model, model)()
        steps = (training(model, model, length) for length in lengths)
        return max(milliseconds(step) - milliseconds(step) for step in steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=CONFIGS, default=list(CONFIGS))
    parser.add_argument("--eager-only", action="store_true")
    arguments = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, bf16")
    ratios = []
    for name in arguments.models:
        with torch.device("cuda"):
            stock = transformers.AutoModelForCausalLM.from_config(
                CONFIGS[name]
            ).bfloat16()
        start = time.perf_counter()
        models = (
            cute_rs.accelerate(copy.deepcopy(stock), max_rows=BATCH * LENGTH),
            stock,
        )
        print(f"{name}: accelerate takes {time.perf_counter() - start:.1f} s")
        ours, theirs = map(longest_stall, models)
        print(f"{name}, longest stall: ours {ours:.1f} ms, stock {theirs:.1f} ms")
        compare(
            f"{name}, decode in a graph",
            [in_graph(decode(model, model)) for model in models],
        )
        for mode in ["eager"] if arguments.eager_only else ["eager", "compiled"]:
            for work in decode, prefill, training:
                torch.compiler.reset()
                steps = [
                    work(model, model if mode == "eager" else torch.compile(model))
                    for model in models
                ]
                ratios.append(compare(f"{name}, {work.__name__}, {mode}", steps))
    print(f"geometric mean, without graphs: {statistics.geometric_mean(ratios):.3f}x")


if __name__ == "__main__":
    main()
