"""The usual eager raster call as one compiled operator, for under half of the host's time."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.func import debug_unwrap
from torch.overrides import has_torch_function

from .._backends.cuda import CudaBackend
from .._dispatch import backend_for
from .._ops.video import need_gradient
from . import checks
from .tiling import KEYS


def try_raster(
    q: Tensor, k: Tensor, v: Tensor, gate: Tensor | None, metadata: Any, topk: int
) -> Tensor | None:
    """None for a call that must be traced, differentiated, converted or refused."""
    if torch.compiler.is_compiling() or type(metadata) is not dict:
        return None
    entries: Iterator[Any] = map(metadata.get, KEYS)
    partition, reverse, non_pad, sizes, num_tiles, volume = entries
    tokens = (q, k, v) if gate is None else (q, k, v, gate)
    is_usual = (
        {*map(type, (*tokens, partition, reverse, non_pad, sizes))} == {Tensor}
        and (type(num_tiles), type(volume), type(topk)) == (tuple, int, int)
        and volume in checks.VOLUMES
        and 0 <= topk < 2**31
        and q.is_cuda
        and not (has_torch_function(tokens) or need_gradient(*tokens))
        and not torch.jit.is_tracing()  # type: ignore[attr-defined,no-untyped-call]
        and (not torch.is_autocast_enabled("cuda") or torch.get_autocast_dtype("cuda") == q.dtype)
        and all(debug_unwrap(x) is x and not checks.has_tangent(x) for x in tokens)
    )
    if not is_usual or type(backend := backend_for(q)) is not CudaBackend:
        return None
    tiles = sizes, partition, non_pad, len(reverse), math.prod(num_tiles), volume
    return backend.try_raster(q, k, v, gate, *tiles, topk)
