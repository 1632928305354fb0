"""`wgmma`, with the fine attention in 8 bits. It serves only calls that need no gradient."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .cuda import CudaBackend, Group, dense, readable
from .protocol import (
    Attended,
    Attention,
    Blocks,
    Coarse,
    Layer,
    empty_attended,
    empty_coarse,
    infer_in_steps,
    tiled_length,
)

HEAD_DIM = 128  # at 64 the softmax takes most of the time, and 8 bits gain nothing
_KEYS_IN_SCALE = 4
_HEAD_SCALES_WORDS = 8 * HEAD_DIM + 4
_kernels = torch.ops.vsa_kernel_cuda


class Quantised(NamedTuple):
    """As its namesake in launch.h."""

    keys: Tensor
    values: Tensor
    key_scales: Tensor
    loud: Tensor
    scales: Tensor


@dataclass
class _QuantisedAttention(Attention):
    copy: Quantised


class EightBitBackend(CudaBackend):
    def __init__(self) -> None:
        super().__init__(Group.WGMMA)

    def summarise(self, layer: Layer) -> tuple[Coarse, Attention]:
        """One pass over k and v quantises and pools them."""
        q, k, v, q_sizes, k_sizes, order, _, volume = layer
        coarse = empty_coarse(layer)
        copy = _quantise(q, k, v, q_sizes, Blocks(volume, k_sizes), order, coarse.k, coarse.v)
        attention = layer.attention(q, k, v, self._select(layer, coarse, None, None, None, None))
        return coarse, _QuantisedAttention(**vars(attention), copy=copy)

    def infer(self, layer: Layer, gate: Tensor | None) -> Tensor:
        return infer_in_steps(self, layer, gate)

    def attend(
        self,
        attention: Attention,
        coarse: Tensor | None = None,
        gate: Tensor | None = None,
        keep_fine: bool = False,
        order: Tensor | None = None,
    ) -> Attended:
        q, k, v, queries = attention.q, attention.k, attention.v, attention.queries
        if isinstance(attention, _QuantisedAttention):
            copy = attention.copy
        else:
            # Queries without sizes of their own are likely to be padded as the keys are.
            sampled = attention.keys.sizes if q.shape == k.shape else None
            copy = _quantise(q, k, v, sampled, attention.keys)
        results = empty_attended(q, False, order)
        _kernels.attend_8bit(
            readable(q),
            readable(v),
            dense(attention.selection),
            dense(queries.sizes),
            queries.valid_rows,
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


def _quantise(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    q_sizes: Tensor | None,
    keys: Blocks,
    order: Tensor | None = None,
    k_means: Tensor | None = None,
    v_means: Tensor | None = None,
) -> Quantised:
    heads, length = k.shape[:2], tiled_length(k, order)
    copy = Quantised(
        keys=k.new_empty(*heads, length, HEAD_DIM, dtype=torch.uint8),
        values=k.new_empty(*heads, length, HEAD_DIM, dtype=torch.uint8),
        key_scales=k.new_empty(*heads, length // _KEYS_IN_SCALE, dtype=torch.float32),
        loud=k.new_empty(*heads, length // 8, dtype=torch.uint8),
        scales=k.new_empty(*heads, _HEAD_SCALES_WORDS, dtype=torch.float32),
    )
    tiling = dense(q_sizes), dense(keys.sizes), keys.volume, order
    _kernels.quantise(*map(readable, (q, k, v)), *tiling, k_means, v_means, *copy)
    return copy
