"""The operator `cute_rs::gemm`, and `cute_rs::_gemm`, which has no derivatives.

The first is a composite, so compiled graphs, dispatch modes and tensor subclasses see
only the second.
"""

import math
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils.flop_counter import register_flop_formula

from . import _native
from ._activations import NUMBERS, finish
from ._derivatives import gradients, save_operands

TYPES = torch.float16, torch.bfloat16, torch.float32, torch.float64

library = torch.library.Library("cute_rs", "DEF")
library.define(
    "gemm(Tensor a, Tensor b, Tensor? bias, str? activation, Tensor? residual=None)"
    " -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag],
)
library.define(
    "_gemm(Tensor a, Tensor b, Tensor? bias, Tensor? residual, int activation) -> Tensor",
    tags=[torch.Tag.pt2_compliant_tag],
)
gemm = torch.ops.cute_rs.gemm.default
plain_gemm = torch.ops.cute_rs._gemm.default


def can_broadcast(tensor: Tensor, shape: tuple[int, ...]) -> bool:
    pairs = zip(reversed(tensor.shape), reversed(shape), strict=False)
    return tensor.dim() <= len(shape) and all(x == y or x == 1 for x, y in pairs)


def result_shape(
    a: Tensor, b: Tensor, bias: Tensor | None, residual: Tensor | None, activation: int
) -> tuple[int, ...]:
    for other in b, bias, residual:
        if other is not None and other.device != a.device:
            raise ValueError("the tensors must be on one device")
        if other is not None and (other.dtype != a.dtype or a.dtype not in TYPES):
            raise TypeError("the tensors must have one floating-point type")
    are_batches = a.dim() == b.dim() == 3 and a.shape[0] == b.shape[0]
    if not (are_batches or a.dim() > 0 and b.dim() == 2) or a.shape[-1] != b.shape[-2]:
        raise ValueError(f"{tuple(a.shape)} and {tuple(b.shape)} cannot be multiplied")
    *rows, columns = linear = (*a.shape[:-1], b.shape[-1])
    if activation == NUMBERS["swiglu"] and columns % 2 != 0:
        raise ValueError(f"swiglu pairs columns, but there are {columns}")
    shape = (*rows, columns // 2) if activation == NUMBERS["swiglu"] else linear
    for name, tensor, wanted in ("bias", bias, linear), ("residual", residual, shape):
        if tensor is not None and not can_broadcast(tensor, wanted):
            found = tuple(tensor.shape)
            raise ValueError(f"{name} is {found}, but must broadcast to {wanted}")
    return shape


def _run(
    a: Tensor, b: Tensor, bias: Tensor | None, residual: Tensor | None, activation: int
) -> Tensor:
    result = _native.gemm(a, b, False, bias, activation, residual, None)
    if result is not None:
        return result
    *rows, _ = result_shape(a, b, bias, residual, activation)

    def evenly_spaced(x: Tensor | None) -> Tensor | None:
        return x if x is None or x.dim() < 2 else x.expand(*rows, -1).contiguous()

    bias, residual = evenly_spaced(bias), evenly_spaced(residual)
    result = _native.gemm(a.contiguous(), b, False, bias, activation, residual, None)
    if result is None:
        raise ValueError(f"the tensors are on {a.device}, but must be on a GPU")
    return result


def _trace(a: Tensor, *rest: Any) -> Tensor:
    if not a.is_meta:
        # Importing Inductor takes seconds, so only a compiler's fake tensors cause it.
        from . import _inductor  # noqa: F401
    return a.new_empty(result_shape(a, *rest))


def _multiply(a: Tensor, b: Tensor) -> Tensor:
    return gemm(a, b, None, None)


class _Product(torch.autograd.Function):
    """`a @ b + bias`, with derivatives of every order and in both modes."""

    @staticmethod
    def forward(a: Tensor, b: Tensor, bias: Tensor | None) -> Tensor:
        return plain_gemm(a, b, bias, None, NUMBERS[None])

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        a, b, _ = inputs
        save_operands(ctx, a, b)
        ctx.save_for_forward(a, b)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return gradients(_multiply, ctx, gradient, ctx.saved_tensors)

    @staticmethod
    def jvp(ctx: Any, of_a: Tensor, of_b: Tensor, of_bias: Tensor | None) -> Tensor:
        # PyTorch turns forward mode off here, which would lose an outer jvp's tangents.
        with forward_ad._set_fwd_grad_enabled(True):
            a, b = (forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors)
            return gemm(of_a, b, of_bias, None) + _multiply(a, of_b)

    @staticmethod
    def vmap(
        info: Any, dims: tuple[int | None, ...], *operands: Any
    ) -> tuple[Tensor, int]:
        def in_front(index: int) -> Tensor:
            tensor, dim = operands[index], dims[index]
            if dim is None:
                return tensor.expand(info.batch_size, *tensor.shape)
            return tensor.movedim(dim, 0)

        a, (_, b, bias) = in_front(0), operands
        if dims[1] is None and b.dim() == 2:
            product = _multiply(a, b)
        else:
            b = in_front(1)
            batch, rows = a.shape[: b.dim() - 2], a.shape[b.dim() - 2 : -1]
            stack = a.reshape(math.prod(batch), math.prod(rows), a.shape[-1])
            product = _multiply(stack, b.flatten(0, -3))
            product = product.view(*a.shape[:-1], b.shape[-1])
        if dims[2] is not None:
            bias = in_front(2)
            bias = bias[(slice(None), *[None] * (product.dim() - bias.dim()))]
        return product if bias is None else product + bias, 0


def _number_of(activation: str | None) -> int:
    if activation not in NUMBERS:
        wanted = "relu, gelu, silu, swiglu or None"
        raise ValueError(f"activation is {activation!r}, not {wanted}")
    return NUMBERS[activation]


def _with_derivatives(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    activation: str | None,
    residual: Tensor | None = None,
) -> Tensor:
    result_shape(a, b, bias, residual, _number_of(activation))
    return finish(_Product.apply(a, b, bias), activation, residual)


def wants_derivatives(*tensors: Tensor | None) -> bool:
    return forward_ad._current_level >= 0 or (
        torch.is_grad_enabled()
        and any(tensor is not None and tensor.requires_grad for tensor in tensors)
    )


def _composite(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    activation: str | None,
    residual: Tensor | None = None,
) -> Tensor:
    if wants_derivatives(a, b, bias, residual):
        return _with_derivatives(a, b, bias, activation, residual)
    return plain_gemm(a, b, bias, residual, _number_of(activation))


def count_flops(a: torch.Size, b: torch.Size, *_: object, **__: object) -> int:
    return 2 * math.prod(a) * b[-1]


library.impl("gemm", _composite, "CompositeImplicitAutograd")
# A transform of `torch.func` must meet the autograd.Function before its own dispatch.
library.impl("gemm", _with_derivatives, "FuncTorchDynamicLayerFrontMode")
library.impl("_gemm", _run, "CUDA")
library.impl("_gemm", _run, "CPU")
torch.library.register_fake(plain_gemm, _trace)
register_flop_formula(torch.ops.cute_rs._gemm)(count_flops)
