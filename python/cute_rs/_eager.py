"""Products that skip PyTorch's dispatcher, which would cost more than their launch."""

from typing import Any

import torch
from torch import _C, Tensor
from torch.autograd import forward_ad

from . import _native
from ._activations import NUMBERS, finish
from ._derivatives import gradients, save_operands
from ._operator import gemm


def is_intercepted() -> bool:
    """Whether a compiler, a tracer, a mode or a transform must see each operator."""
    return (
        torch.compiler.is_compiling()
        or _C._len_torch_dispatch_stack() > 0
        or _C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or _C._is_tracing()
    )


def try_product(
    a: Any,
    b: Any,
    is_transposed: bool,
    bias: Any = None,
    activation: str | None = None,
    residual: Any = None,
) -> Tensor | None:
    """`activation(a @ b + bias) + residual`, or None if it needs the operator.

    That includes every mistake in the arguments, so the caller can name it.
    """
    if is_intercepted() or activation not in NUMBERS:
        return None
    has_gradient = _C.is_grad_enabled() and (
        getattr(a, "requires_grad", False)
        or getattr(b, "requires_grad", False)
        or getattr(bias, "requires_grad", False)
        or getattr(residual, "requires_grad", False)
    )
    if not has_gradient:
        number = NUMBERS[activation]
        return _native.gemm(a, b, is_transposed, bias, number, residual, None)
    # The operator checks the shapes that these two need.
    if residual is not None or activation == "swiglu":
        return None
    result = _native.gemm(a, b, is_transposed, bias, 0, None, None)
    if result is None:
        return None
    result = _record(a, b, bias, (result, is_transposed))
    return result if activation is None else finish(result, activation, None)


def _multiply(a: Tensor, b: Tensor) -> Tensor:
    result = try_product(a, b, False)
    return gemm(a, b, None, None) if result is None else result


class _Computed(torch.autograd.Function):
    """Gives a product that has been computed its place in the autograd graph."""

    @staticmethod
    def forward(
        ctx: Any, a: Tensor, b: Tensor, bias: Any, rest: tuple[Tensor, bool]
    ) -> Tensor:
        save_operands(ctx, a, b, rest[1])
        return rest[0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        operands, (is_transposed, strides) = ctx.saved_tensors, ctx.form_of_b
        if strides[1:] == (1,) and not (_C.is_grad_enabled() or is_intercepted()):
            found = _native.gradients(gradient, operands[0], operands[1], is_transposed)
            if found is not None:
                return *found, gradient if ctx.needs_input_grad[2] else None, None
        return *gradients(_multiply, ctx, gradient, operands), None


# Function.apply only adds what the transforms of `torch.func` need.
_record = super(torch.autograd.Function, _Computed).apply  # type: ignore[misc]
