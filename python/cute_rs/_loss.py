"""A linear layer fused with the cross-entropy of its logits."""

from typing import Any

import torch
from torch import Tensor

from . import _native
from ._eager import is_intercepted
from ._functions import check_place
from ._registration import autocast_type, refuse_tangents, register

_TYPES = torch.float16, torch.bfloat16, torch.float32


def linear_cross_entropy(
    input: Tensor,
    weight: Tensor,
    target: Tensor,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """`cross_entropy(linear(input, weight).float(), target)`, in float32.

    Classes lie along the last dimension. Of over 128 rows, at most a quarter have their
    logits in memory at a time. A target that is no class makes the loss NaN.
    """
    check_place(input=input, weight=weight, target=target)
    refuse_tangents("linear_cross_entropy", input, weight)
    if dtype := autocast_type(input):
        input, weight = input.to(dtype), weight.to(dtype)
    _check(input, weight, target, reduction)
    classes, is_ignored = weight.shape[0], target == ignore_index
    labels = torch.where(target < 0, classes, target.clamp(max=classes))
    labels = torch.where(is_ignored, -1, labels).int().flatten()
    x = input.reshape(labels.shape[0], weight.shape[1])
    if reduction == "none":
        losses: Tensor = _Losses.apply(x, weight, labels)
        return losses.view(target.shape)
    # With every target ignored, the mean is NaN and its gradient 0, as in PyTorch.
    count = (~is_ignored).sum(dtype=torch.float32)
    divisor = count if reduction == "mean" else torch.ones_like(count)
    wanted = [torch.is_grad_enabled() and own.requires_grad for own in (x, weight)]
    total: Tensor = _Total.apply(x, weight, labels, divisor, *wanted)
    return total


def _check(x: Tensor, weight: Tensor, target: Tensor, reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction is {reduction!r}, but must be mean, sum or none")
    if x.dtype not in _TYPES or weight.dtype != x.dtype:
        found = f"input is {x.dtype} and weight is {weight.dtype}"
        raise TypeError(f"{found}, but they must have one of the types {_TYPES}")
    if target.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"target is {target.dtype}, but must be int32 or int64")
    if weight.dim() != 2 or x.shape != (*target.shape, weight.shape[1]):
        shapes = ", ".join(str(tuple(own.shape)) for own in (x, weight, target))
        raise ValueError(f"{shapes} are not (..., width), (classes, width) and (...)")


class _Total(torch.autograd.Function):
    """One loss. Its gradients are found with it, since that saves computing the logits twice."""

    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        weight: Tensor,
        labels: Tensor,
        divisor: Tensor,
        wants_x: bool,
        wants_weight: bool,
    ) -> Tensor:
        scale, wanted = (
            divisor.clamp(min=1).reciprocal().view(1),
            (wants_x, wants_weight),
        )
        # A loss scale arrives only in the backward pass, when float16 would have underflowed.
        is_deferred = x.dtype == torch.float16
        now = (False, False) if is_deferred else wanted
        losses, *gradients = torch.ops.cute_rs._linear_cross_entropy(
            x, weight, labels, scale, None, *now
        )
        ctx.has_gradients, ctx.is_eager = not is_deferred, not is_intercepted()
        ctx.save_for_backward(x, weight, labels, scale, *gradients)
        total: Tensor = losses.sum() / divisor
        return total

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        _refuse_graph()
        x, weight, labels, scale, *gradients = ctx.saved_tensors
        if not ctx.has_gradients:
            found = _gradients(ctx, (x, weight, labels), scale * gradient, None)
            return *found, None, None, None, None
        if ctx.is_eager and not is_intercepted():
            # In place, a factor of 1 costs nothing. A second backward pass starts afresh.
            ctx.has_gradients = False
            # The caller may change them, and that must not count against what is saved.
            gradients = [own.data for own in gradients]
            for own in gradients:
                _native.rescale_gradient(own.view(-1), gradient.reshape(1))
        else:
            gradients = [(own.float() * gradient).to(own.dtype) for own in gradients]
        pairs = zip(gradients, ctx.needs_input_grad)
        found = [own if is_wanted else None for own, is_wanted in pairs]
        return *found, None, None, None, None


class _Losses(torch.autograd.Function):
    """A loss for each row. Their gradients must wait for the backward pass."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, labels: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight, labels)
        operator = torch.ops.cute_rs._linear_cross_entropy
        losses: Tensor = operator(x, weight, labels, None, None, False, False)[0]
        return losses

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        _refuse_graph()
        least = gradient.new_full((1,), torch.finfo(torch.float32).tiny)
        scale = torch.cat([gradient.abs(), least]).amax(0, keepdim=True)
        return *_gradients(ctx, ctx.saved_tensors, scale, gradient / scale), None


def _refuse_graph() -> None:
    """`once_differentiable` would pass a constant gradient, and give second derivatives of 0."""
    if torch.is_grad_enabled():
        raise NotImplementedError(
            "linear_cross_entropy has no second derivative, so create_graph must be False"
        )


def _gradients(
    ctx: Any, operands: Any, scale: Tensor, factors: Tensor | None
) -> list[Tensor | None]:
    wanted = ctx.needs_input_grad[:2]
    _, *found = torch.ops.cute_rs._linear_cross_entropy(
        *operands, scale, factors, *wanted
    )
    return [own if is_wanted else None for own, is_wanted in zip(found, wanted)]


def _new_results(
    x: Tensor, weight: Tensor, *rest: Any
) -> tuple[Tensor, Tensor, Tensor]:
    of_x, of_weight = (
        own.new_empty(own.shape if is_wanted else (0,))
        for own, is_wanted in zip((x, weight), rest[-2:])
    )
    return x.new_empty(x.shape[:1], dtype=torch.float32), of_x, of_weight


def _run(
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    scale: Tensor | None,
    factors: Tensor | None,
    wants_x: bool,
    wants_weight: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    losses, of_x, of_weight = _new_results(x, weight, wants_x, wants_weight)
    _native.linear_cross_entropy(
        losses,
        x.contiguous(),
        weight.contiguous(),
        labels.contiguous(),
        scale=scale if wants_x or wants_weight else None,
        factors=factors if factors is None else factors.contiguous(),
        of_x=of_x if wants_x else None,
        of_weight=of_weight if wants_weight else None,
    )
    return losses, of_x, of_weight


def _count(x: torch.Size, weight: torch.Size, *rest: Any, **_: object) -> int:
    return 2 * x[0] * x[1] * weight[0] * (1 + sum(map(bool, rest[-2:])))


register(
    "_linear_cross_entropy(Tensor x, Tensor weight, Tensor labels, Tensor? scale,"
    " Tensor? factors, bool wants_x, bool wants_weight) -> (Tensor, Tensor, Tensor)",
    _run,
    _new_results,
    _count,
)
