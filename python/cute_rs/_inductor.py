"""Makes Inductor's code call the extension itself, as it calls cuBLAS.

As an opaque operator, a product would pass through the dispatcher and back into Python,
and allocate its result. That costs the host more than the launch.
"""

from typing import Any

from torch import Tensor
from torch._inductor import ir
from torch._inductor.lowering import fallback_handler, register_lowering
from torch._inductor.select_algorithm import ExternKernelChoice, realize_inputs
from torch._inductor.virtualized import V

from . import _native
from ._operator import plain_gemm


def _product_into(
    a: Tensor, b: Tensor, bias: Tensor | None = None, *, activation: int, out: Tensor
) -> None:
    if _native.gemm(a, b, False, bias, activation, None, out) is None:
        out.copy_(plain_gemm(a, b, bias, None, activation))


_kernel = ExternKernelChoice(_product_into, name="cute_rs_gemm")
_operator = fallback_handler(plain_gemm, add_to_fallback_set=False)


def _lower(a: Any, b: Any, bias: Any, residual: Any, activation: int) -> Any:
    # A wrapper in C++ can call only operators.
    if V.graph.cpp_wrapper or residual is not None:
        return _operator(a, b, bias, residual, activation)
    shape = ir.convert_shape_to_inductor(V.graph.current_node.meta["val"].shape)
    layout = ir.FixedLayout(a.get_device(), a.get_dtype(), shape)
    operands = [realize_inputs(x) for x in (a, b, bias) if x is not None]
    return _kernel.bind(operands, layout, activation=activation).output_node()


register_lowering(plain_gemm, type_promotion_kind=None)(_lower)
