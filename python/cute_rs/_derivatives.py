"""The backward pass of `a @ b + bias`."""

import math
from collections.abc import Callable
from typing import Any

from torch import Tensor


def save_operands(ctx: Any, a: Tensor, b: Tensor, is_transposed: bool = False) -> None:
    """Each is needed only for the other's gradient, so a frozen layer keeps no input."""
    needs = ctx.needs_input_grad
    ctx.save_for_backward(a if needs[1] else None, b if needs[0] else None)
    ctx.form_of_b = is_transposed, b.stride()


def gradients(
    multiply: Callable[[Tensor, Tensor], Tensor],
    ctx: Any,
    gradient: Tensor,
    operands: tuple[Tensor, Tensor],
) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    """Those that `ctx` needs, for a `b` that is a matrix, or a batch as `a` is."""
    a, b = operands
    needs_a, needs_b, needs_bias, *_ = ctx.needs_input_grad
    is_transposed, strides = ctx.form_of_b
    of_a = of_b = None
    if needs_b:
        left, right = (_as_matrix(x) if len(strides) == 2 else x for x in (a, gradient))
        if is_transposed:
            left, right = right, left
        # A weight's gradient lies as the weight does, which spares autograd a copy.
        of_b = (
            multiply(left.mT, right)
            if strides[-1] == 1
            else multiply(right.mT, left).mT
        )
        # Either may be a copy, which need not live beside the next gradient.
        del left, right
    if needs_a:
        of_a = multiply(gradient, b if is_transposed else b.mT)
    # Autograd sums a gradient to the shape of an input that was broadcast.
    return of_a, of_b, gradient if needs_bias else None


def _as_matrix(x: Tensor) -> Tensor:
    return x if x.dim() == 2 else x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
