"""What the extension asks of PyTorch on each call, by the quickest routes."""

import os

import torch

# A build without CUDA lacks these, and has no tensor that would need them.
current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)
exchange_device = torch.cuda._exchange_device
restore_device = torch.cuda._maybe_exchange_device

# Inductor's allocators, which skip the dispatcher. Each takes a shape, strides and a type.
empty_on_gpu = torch._C._dynamo.guards._empty_strided_cuda  # type: ignore[attr-defined]
empty_on_host = torch._C._dynamo.guards._empty_strided_cpu  # type: ignore[attr-defined]

_IS_TF32_OVERRIDDEN = os.environ.get("NVIDIA_TF32_OVERRIDE") == "0"


def allows_tf32() -> bool:
    """Follows PyTorch's own setting, under its newer name or its older."""
    settings = torch.backends.cuda.matmul
    precision = getattr(settings, "fp32_precision", None)
    is_allowed = settings.allow_tf32 if precision is None else precision == "tf32"
    return bool(is_allowed) and not _IS_TF32_OVERRIDDEN
