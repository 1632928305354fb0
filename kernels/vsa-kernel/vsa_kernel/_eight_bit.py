"""The fine attention in 8 bits: where it runs, and the calls of its kernels."""

import warnings
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from ._backend import Attended, Attention, Blocks, empty_attended, empty_pooled, tiled_length
from ._cuda_backend import dense, readable
from ._dispatch import DISPATCH

HEAD_DIM = 128  # at 64 the softmax takes most of the time, and 8 bits gain nothing
_KEYS_IN_SCALE = 4
_kernels = torch.ops.vsa_kernel_cuda


class Quantised(NamedTuple):
    """As its namesake in launch.h."""

    keys: Tensor
    values: Tensor
    key_scales: Tensor
    key_centres: Tensor
    value_limits: Tensor


def runs_on(q: Tensor, k: Tensor) -> bool:
    """If not, it says so once."""
    if (backend := DISPATCH.backend(q.device)) != "wgmma":
        _warn_once(f"the {backend} backend, which serves {q.device}")
    elif q.shape[3] != HEAD_DIM:
        _warn_once(f"a head dimension of {q.shape[3]}")
    else:
        return q.numel() > 0 and k.numel() > 0
    return False


def quantise(
    k: Tensor,
    v: Tensor,
    blocks: Blocks,
    order: Tensor | None = None,
    means: tuple[Tensor, Tensor] | tuple[None, None] = (None, None),
) -> Quantised:
    """With `order`, k and v are rasters."""
    heads, length = k.shape[:2], tiled_length(k, order)
    keys, values = k.new_empty(2, *heads, length, HEAD_DIM, dtype=torch.uint8)
    scales = k.new_empty(*heads, length // _KEYS_IN_SCALE, dtype=torch.float32)
    centres, limits, guessed_limits = k.new_empty(3, *heads, HEAD_DIM, dtype=torch.float32)
    copy = Quantised(keys, values, scales, centres, limits)
    layout = dense(blocks.sizes), blocks.volume, order
    _kernels.quantise(readable(k), readable(v), *layout, *means, guessed_limits, *copy)
    return copy


def quantise_and_pool(
    k: Tensor, v: Tensor, blocks: Blocks, order: Tensor | None
) -> tuple[Quantised, Tensor, Tensor]:
    means = empty_pooled(k, blocks.volume, order), empty_pooled(v, blocks.volume, order)
    return quantise(k, v, blocks, order, means), *means


def attend(
    attention: Attention,
    copy: Quantised,
    coarse: Tensor | None = None,
    gate: Tensor | None = None,
    order: Tensor | None = None,
) -> Attended:
    """As a backend's `attend`, with `copy` for k and v."""
    results = empty_attended(attention.q, False, order)
    _kernels.attend_8bit(
        readable(attention.q),
        dense(attention.selection),
        dense(attention.queries.sizes),
        attention.queries.valid_rows,
        dense(attention.keys.sizes),
        attention.keys.volume,
        order,
        coarse,
        None if gate is None else readable(gate),
        *copy,
        results.out,
        results.lse,
    )
    return results


@cache
def _warn_once(what: str) -> None:
    warnings.warn(
        f"vsa_kernel has no 8-bit kernel for {what}, and uses 16 bits. It has one for Hopper GPUs, "
        f"under the wgmma backend, at a head dimension of {HEAD_DIM}.",
        RuntimeWarning,
        stacklevel=2,
    )
