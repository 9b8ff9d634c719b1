from torch import Tensor, dtype

def gemm(
    a: object,
    b: object,
    is_transposed: bool,
    bias: object,
    activation: int,
    residual: object,
    out: object,
    /,
) -> Tensor | None: ...
def gradients(
    gradient: Tensor, a: Tensor | None, b: Tensor | None, is_transposed: bool, /
) -> list[Tensor | None] | None: ...
def rescale_gradient(gradient: Tensor, factor: Tensor) -> None: ...
def gemm_into(
    d: Tensor,
    a: Tensor,
    b: Tensor,
    *,
    bias: Tensor | None = None,
    scales: tuple[Tensor, Tensor] | None = None,
    result_scale: Tensor | None = None,
    scales_of_d: Tensor | None = None,
    groups: tuple[Tensor, Tensor] | None = None,
    along_k: bool = False,
    fast_accumulation: bool = False,
) -> None: ...
def precompile_layer(
    weight: Tensor, has_bias: bool, has_backward: bool, max_rows: int
) -> int: ...
def quantized_gemm(
    a: object,
    packed: Tensor,
    layout: str,
    bias: object,
    activation: int,
    residual: object,
) -> Tensor | None: ...
def pack_rounded(
    values: bytes,
    shape: tuple[int, ...],
    format: str,
    group_size: int | None,
    has_zeros: bool,
    dtype: dtype,
) -> tuple[str, bytes]: ...
def pack_layer(
    format: str,
    tensors: dict[str, tuple[dtype, tuple[int, ...], bytes]],
    prefix: str,
    dtype: dtype,
) -> tuple[str, bytes]: ...
def weight_extents(layout: str) -> tuple[list[int], int, bool]: ...
def quantize_fp8(y: Tensor, scales: Tensor, x: Tensor, block: int) -> None: ...
def linear_cross_entropy(
    losses: Tensor,
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    *,
    scale: Tensor | None = None,
    factors: Tensor | None = None,
    of_x: Tensor | None = None,
    of_weight: Tensor | None = None,
) -> None: ...
def mixture_of_experts(
    y: Tensor,
    x: Tensor,
    gate_up: tuple[Tensor, Tensor | None, str | None],
    down: tuple[Tensor, Tensor | None, str | None],
    choices: Tensor,
    weights: Tensor,
) -> None: ...
def kernels_compiled(like: Tensor) -> int: ...
def set_batch_invariant(enabled: bool) -> bool: ...
def set_tuning(enabled: bool) -> bool: ...
def set_virtual_gpu(arch: str | None) -> str | None: ...
def has_virtual_gpu() -> bool: ...
def attention(
    operands: tuple[object, ...], output: Tensor, log_sum_exp: Tensor | None, statistics: Tensor | None, error: Tensor | None
) -> None: ...
def attention_backward(
    operands: tuple[object, ...], gradients: tuple[Tensor, Tensor, Tensor], of_output: Tensor, output: Tensor, statistics: Tensor, error: Tensor | None
) -> None: ...
def paged_attention(
    operands: tuple[object, ...], output: Tensor, page_table: Tensor, lengths: Tensor, error: Tensor | None
) -> None: ...
