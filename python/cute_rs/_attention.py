"""Attention: with PyTorch's arguments, on packed sequences, and from a paged cache."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ._attention_operators import Operands, attention, decode
from ._experts import to_int32
from ._functions import check_place, common_batch
from ._registration import autocast_type, refuse_tangents

Window = tuple[int | None, int | None]
_TYPES = torch.float16, torch.bfloat16
_WIDEST = 256


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    window: Window = (None, None),
    softcap: float | None = None,
    alibi_slopes: Tensor | None = None,
    return_lse: bool = False,
) -> Any:
    """As PyTorch's, without dropout. Its gradients have the same bits on every run.

    A query sees at most `window[0]` keys before its own position and `window[1]` after it;
    as for `is_causal`, the first query has the first key's position. Scaled scores become
    `softcap * tanh(score / softcap)`, less `alibi_slopes[head]` times the distance. With
    `return_lse`, the rows' log-sum-exp comes second, without a gradient.
    """
    if dropout_p != 0:
        raise NotImplementedError(
            f"dropout_p is {dropout_p}, but attention has no dropout"
        )
    is_aligned_at_start = True
    # The class of `causal_lower_right`, whose module would import Dynamo.
    if type(attn_mask).__name__ == "CausalBias":
        is_aligned_at_start = _is_upper_left(attn_mask, query, key)
        attn_mask, is_causal = None, True
    q, k, v = _checked(
        query, key, value, attn_mask=attn_mask, alibi_slopes=alibi_slopes
    )
    rank = max(x.dim() for x in (q, k, v))
    if min(x.dim() for x in (q, k, v)) < 2 or k.shape[-2] != v.shape[-2]:
        raise ValueError(
            f"{_shapes(q, k, v)} are not (..., L, E), (..., S, E) and (..., S, Ev)"
        )

    q, k, v = (x if x.dim() >= 4 else x[(None,) * (4 - x.dim())] for x in (q, k, v))
    heads = _heads(q, k, v, enable_gqa)
    key_heads = max(k.shape[-3], v.shape[-3])
    if k.shape[-3] != v.shape[-3] and min(k.shape[-3], v.shape[-3]) != 1:
        key_heads = heads
    batch = common_batch(*(x.shape[:-3] for x in (q, k, v)))
    q, k, v = (
        _batched(q, batch, heads),
        _batched(k, batch, key_heads),
        _batched(v, batch, key_heads),
    )
    mask = _mask(attn_mask, (*batch, heads, q.shape[2], k.shape[2]))

    operands = _operands(
        q, k, v, scale, _reach(window, is_causal), softcap, alibi_slopes
    )
    if mask is not None and mask.dtype == torch.bool:
        operands = operands._replace(mask=mask)
    elif mask is not None:
        operands = operands._replace(bias=mask)
    operands = operands._replace(aligned_at_start=is_aligned_at_start)
    output, lse = attention(operands, return_lse)

    rows = (*batch, heads, q.shape[2])[-(rank - 1) :]
    output = _narrowed(output, value.shape[-1]).reshape(*rows, value.shape[-1])
    return (output, lse.view(rows)) if return_lse else output


def packed_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    window: Window = (None, None),
    softcap: float | None = None,
    alibi_slopes: Tensor | None = None,
    return_lse: bool = False,
) -> Any:
    """Attention within each of several sequences that follow each other in (tokens, heads, dim).

    `cu_seqlens` hold where each starts, and then where the last ends. The last query of a
    sequence has its last key's position. The log-sum-exp is (heads, tokens).
    """
    starts = {"cu_seqlens_q": cu_seqlens_q, "cu_seqlens_k": cu_seqlens_k}
    q, k, v = _checked(query, key, value, **starts, alibi_slopes=alibi_slopes)
    if any(x.dim() != 3 for x in (q, k, v)):
        raise ValueError(f"{_shapes(q, k, v)} must each be (tokens, heads, dim)")
    q, k, v = (x.transpose(0, 1)[None] for x in (q, k, v))
    of_queries, of_keys = (_indices(*named).contiguous() for named in starts.items())
    operands = _operands(
        q, k, v, scale, _reach(window, is_causal), softcap, alibi_slopes
    )
    operands = operands._replace(query_starts=of_queries, key_starts=of_keys)
    output, lse = attention(operands, return_lse)
    output = _narrowed(output, value.shape[-1])[0].transpose(0, 1)
    return (output, lse[0]) if return_lse else output


def paged_attention(
    q: Tensor,
    k_pages: Tensor,
    v_pages: Tensor,
    page_table: Tensor,
    lengths: Tensor,
    *,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
    alibi_slopes: Tensor | None = None,
    error_flag: Tensor | None = None,
) -> Tensor:
    """Causal attention of each sequence's last query or queries to its keys in a paged cache.

    `q` is (batch, heads, dim) or (batch, queries, heads, dim), the pages are (pages, page size,
    key heads, dim), and `page_table` is (batch, most pages). A query sees at most `window` keys
    before its own. A page that is not in the cache is not read. That, or a length beyond the
    table, makes the sequence's result NaN, and sets the int32 `error_flag` to 1 if there is one.
    """
    others = {"page_table": page_table, "lengths": lengths, "error_flag": error_flag}
    q, k, v = _checked(q, k_pages, v_pages, **others, alibi_slopes=alibi_slopes)
    if q.dim() not in (3, 4) or k.dim() != 4 or k.shape != v.shape:
        wanted = "(batch, heads, dim), and twice (pages, page size, key heads, dim)"
        raise ValueError(f"{_shapes(q, k, v)} are not {wanted}")
    if isinstance(window, (tuple, list)):
        raise TypeError(f"window is {window}, but must be the number of keys before")
    if error_flag is not None and error_flag.dtype != torch.int32:
        raise TypeError(f"error_flag is {error_flag.dtype}, but must be int32")
    if q.shape[-1] % 8:
        raise ValueError(
            f"the heads' dimension is {q.shape[-1]}, but a cache's must be a multiple of 8"
        )
    queries = q.unsqueeze(2) if q.dim() == 3 else q.transpose(1, 2)
    k, v = k.transpose(1, 2), v.transpose(1, 2)
    operands = _operands(
        queries,
        k,
        v,
        scale,
        _reach((window, None), q.dim() == 4),
        softcap,
        alibi_slopes,
    )
    table, lengths = _indices("page_table", page_table), _indices("lengths", lengths)
    output = decode(
        operands,
        table,
        lengths,
        error_flag if error_flag is None else error_flag.view(-1),
    )
    return output.squeeze(2) if q.dim() == 3 else output.transpose(1, 2)


def _shapes(*tensors: Tensor) -> str:
    return ", ".join(str(tuple(x.shape)) for x in tensors)


def _checked(
    q: Tensor, k: Tensor, v: Tensor, **others: Tensor | None
) -> tuple[Tensor, Tensor, Tensor]:
    check_place(query=q, key=k, value=v, **others)
    refuse_tangents("attention", q, k, v, *others.values())
    for name, other in others.items():
        if other is not None and other.requires_grad and torch.is_grad_enabled():
            raise NotImplementedError(
                f"{name} requires a gradient, which attention does not compute"
            )
    if dtype := autocast_type(q):
        # A cache is never copied.
        dtype = k.dtype if "page_table" in others else dtype
        q, k, v = q.to(dtype), k.to(dtype), v.to(dtype)
    if q.dtype not in _TYPES or k.dtype != q.dtype or v.dtype != q.dtype:
        found = f"query, key and value are {q.dtype}, {k.dtype} and {v.dtype}"
        raise TypeError(f"{found}, but must all be float16 or all bfloat16")
    if q.shape[-1:] != k.shape[-1:]:
        raise ValueError(f"query and key are {_shapes(q, k)}, but must end alike")
    return q, k, v


def _is_upper_left(bias: Any, query: Tensor, key: Tensor) -> bool:
    found, wanted = (bias.seq_len_q, bias.seq_len_kv), (query.shape[-2], key.shape[-2])
    if found != wanted:
        raise ValueError(f"attn_mask is for {found} queries and keys, not {wanted}")
    return bool(bias.variant.name == "UPPER_LEFT")


def _heads(q: Tensor, k: Tensor, v: Tensor, enable_gqa: bool) -> int:
    counts = [x.shape[-3] for x in (q, k, v)]
    heads = next((count for count in counts if count != 1), 1)
    if not all(
        count in (1, heads) or (enable_gqa and count > 0 and heads % count == 0)
        for count in counts
    ):
        rule = "divide the query's" if enable_gqa else "be equal, without enable_gqa"
        raise ValueError(f"query, key and value have {counts} heads, which must {rule}")
    return heads


def _batched(x: Tensor, batch: tuple[int, ...], heads: int) -> Tensor:
    """`x` with so many heads, and one dimension for `batch`."""
    if x.shape[-3] not in (1, heads):
        x = x.repeat_interleave(heads // x.shape[-3], -3)
    shape = (*batch, heads, *x.shape[-2:])
    return x if x.shape == shape and x.dim() == 4 else x.expand(shape).flatten(0, -4)


def _mask(mask: Tensor | None, scores: tuple[int, ...]) -> Tensor | None:
    if mask is None:
        return None
    if mask.dtype not in (torch.bool, torch.float32, *_TYPES):
        raise TypeError(
            f"attn_mask is {mask.dtype}, but must be bool, float32, float16 or bfloat16"
        )
    pairs = zip(reversed(mask.shape), reversed(scores))
    if mask.dim() > len(scores) or any(own not in (1, whole) for own, whole in pairs):
        raise ValueError(
            f"attn_mask is {tuple(mask.shape)}, but must broadcast to {scores}"
        )
    mask = mask[(None,) * (len(scores) - mask.dim())]
    return mask.expand(*scores[:-3], -1, -1, -1).flatten(0, -4)


def _reach(window: Window, is_causal: bool) -> Window:
    if not isinstance(window, (tuple, list)) or len(window) != 2:
        raise TypeError(f"window is {window}, but must be the keys (before, after)")
    if any(side is not None and side < 0 for side in window):
        raise ValueError(
            f"window is {window}, but each side must be None or at least 0"
        )
    return window[0], 0 if is_causal else window[1]


def _indices(name: str, indices: Tensor) -> Tensor:
    if indices.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{name} is {indices.dtype}, but must be int32 or int64")
    return to_int32(indices)


def _narrowed(output: Tensor, dimension: int) -> Tensor:
    return output if output.shape[-1] == dimension else output[..., :dimension]


def _operands(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float | None,
    reach: Window,
    softcap: float | None,
    slopes: Tensor | None,
) -> Operands:
    """Pads the heads to one dimension that is a multiple of 8, and makes the scale positive."""
    dimension = max(q.shape[-1], v.shape[-1], 1)
    if dimension > _WIDEST:
        raise ValueError(
            f"the heads' dimension is {dimension}, but can be at most {_WIDEST}"
        )
    if softcap is not None and not 0 < softcap < math.inf:
        raise ValueError(f"softcap is {softcap}, but must be positive, or None")
    scale = max(q.shape[-1], 1) ** -0.5 if scale is None else scale
    if scale <= 0:
        q, scale = (-q, -scale) if scale else (q * 0, 1.0)
    width = dimension + -dimension % 8
    q, k, v = _padded(q, width), _padded(k, width), _padded(v, width)
    if slopes is not None:
        if slopes.dim() not in (1, 2) or slopes.shape[-1] != q.shape[1]:
            raise ValueError(
                f"alibi_slopes are {tuple(slopes.shape)}, but there are {q.shape[1]} heads"
            )
        slopes = slopes.float().reshape(-1, q.shape[1], 1, 1)
    return Operands(
        q, k, v, slopes, None, None, None, None, scale, softcap, *reach, False
    )


def _padded(x: Tensor, width: int) -> Tensor:
    return x if x.shape[-1] == width else functional.pad(x, (0, width - x.shape[-1]))
