"""The `wgmma` and `mma` backends: allocates outputs and calls the compiled kernels."""

from enum import IntEnum

import torch
from torch import Tensor

from .protocol import (
    WORD_BITS,
    Attended,
    Attention,
    Coarse,
    Layer,
    Triple,
    empty_attended,
    empty_coarse,
    empty_selection,
    empty_tiled,
    empty_tokens,
    infer_in_steps,
    whole_tiles,
)

_kernels = torch.ops.vsa_kernel_cuda
_VECTOR_BYTES = 16
_ROW_STRIDE_LIMIT = 2**31  # the kernels hold it, in bytes, in 32 bits


class Group(IntEnum):
    """The kernel groups, by their ids in views.h."""

    MMA = 0
    WGMMA = 1


class CudaBackend:
    def __init__(self, group: Group) -> None:
        self._group = int(group)

    def tile(self, raster: Tensor, order: Tensor, tiled: Tensor) -> None:
        _kernels.tile(_bits(readable(raster)), order, _bits(tiled))

    def untile(self, tiled: Tensor, order: Tensor, raster: Tensor) -> None:
        _kernels.untile(_bits(readable(tiled)), order, _bits(raster))

    def rotate(self, x: Tensor, cos: Tensor, sin: Tensor, is_transposed: bool, out: Tensor) -> None:
        factors = (readable(each.contiguous()[None, None]) for each in (cos, sin))
        _kernels.rotate(readable(x), *factors, is_transposed, out)

    def summarise(self, layer: Layer) -> tuple[Coarse, Attention]:
        coarse, order = empty_coarse(layer), layer.order
        k, v = keys = readable(layer.k), readable(layer.v)
        tiled: tuple[Tensor | None, ...] = None, None
        if order is not None:
            k, v = tiled = empty_tiled(k, order), empty_tiled(v, order)
        selection = self._select(layer, coarse, *keys, *tiled)
        return coarse, layer.attention(layer.q, k, v, selection)

    def _select(self, layer: Layer, coarse: Coarse, *to_pool: Tensor | None) -> Tensor:
        """Also fills in `coarse`. `to_pool` is k, v and their tiled copies, each optional."""
        q, _, _, q_sizes, k_sizes, order, topk, volume = layer
        batch, heads, rows = coarse.lse.shape
        scores = coarse.lse.new_empty(batch, heads, rows, coarse.k.shape[2])
        selection = empty_selection(q, q_sizes.shape[0], k_sizes.shape[0])
        tiling = q_sizes.contiguous(), k_sizes.contiguous(), volume, order
        _kernels.summarise.default(
            self._group, readable(q), *to_pool, *tiling, topk, *coarse, scores, selection
        )
        return selection

    def infer(self, layer: Layer, gate: Tensor | None) -> Tensor:
        """The sizes are those of Inference in layers.cpp."""
        q, k, v, q_sizes, k_sizes, order, topk, volume = layer
        batch, heads, length, dim = q.shape
        q_blocks, k_blocks = q_sizes.shape[0], k_sizes.shape[0]
        q_means, k_means = whole_tiles(q_blocks), whole_tiles(k_blocks)
        if 2 * q_means * k_means > length * dim:
            return infer_in_steps(self, layer, gate)
        rows = 2 * (q_means + k_means + (0 if order is None else k_blocks * volume))
        words = q_means + q_blocks * (volume + 1 + -(-k_blocks // WORD_BITS))
        scratch = q.new_empty(batch * heads * (2 * rows * dim + 4 * words), dtype=torch.uint8)
        tokens = readable(q), readable(k), readable(v), None if gate is None else readable(gate)
        tiling, out = (q_sizes.contiguous(), k_sizes.contiguous(), volume, order), empty_tokens(q)
        _kernels.infer.default(self._group, *tokens, *tiling, topk, scratch, out)
        return out

    def try_raster(self, *arguments: object) -> Tensor | None:
        """See try_raster_op in layers.cpp."""
        out: Tensor | None = _kernels.try_raster.default(self._group, *arguments)
        return out

    def pack_map(self, block_map: Tensor) -> Tensor:
        selection = empty_selection(block_map, block_map.shape[2], block_map.shape[3])
        _kernels.pack_map(block_map, selection)
        return selection

    def pack_indices(self, indices: Tensor, counts: Tensor, columns: int) -> Tensor:
        selection = empty_selection(indices, indices.shape[2], columns)
        _kernels.pack_indices(indices.contiguous(), counts.contiguous(), columns, selection)
        return selection

    def attend(
        self,
        attention: Attention,
        coarse: Tensor | None = None,
        gate: Tensor | None = None,
        keep_fine: bool = False,
        order: Tensor | None = None,
    ) -> Attended:
        results = empty_attended(attention.q, keep_fine, order)
        self.attend_into(results, attention, coarse, gate, order)
        return results

    def attend_into(
        self,
        results: Attended,
        attention: Attention,
        coarse: Tensor | None,
        gate: Tensor | None,
        order: Tensor | None,
        only_heads: Tensor | None = None,
    ) -> None:
        """`only_heads` is int32 [B, H]. Heads with a zero there keep the results that they have."""
        gate = None if gate is None else readable(gate)
        arguments, selection = self._arguments(attention), attention.selection
        seats = None if selection is None else selection.new_empty(selection.shape[:3])
        _kernels.attend.default(*arguments, order, only_heads, coarse, gate, *results, seats)

    def attend_backward(
        self,
        attention: Attention,
        fine: Tensor,
        lse: Tensor,
        grad_out: Tensor,
        grads: Triple,
        pooled_grads: Triple | None = None,
        order: Tensor | None = None,
        only_heads: Tensor | None = None,
    ) -> None:
        _kernels.attend_backward(
            *self._arguments(attention),
            order,
            only_heads,
            _transposed_selection(attention),
            readable(fine),
            lse.contiguous(),
            readable(grad_out),
            *(pooled_grads or (None, None, None)),
            lse.new_empty(2 * lse.numel()),
            lse.new_zeros(lse.shape[:2], dtype=torch.int32),
            _active_sizes(attention),
            *grads,
        )

    def gate_backward(
        self,
        grad_out: Tensor,
        coarse: Tensor,
        gate: Tensor | None,
        sizes: Tensor,
        volume: int,
        grad_gate: Tensor | None,
        order: Tensor | None = None,
    ) -> Tensor:
        grad_coarse = coarse.new_empty(coarse.shape, dtype=torch.float32)
        gate = None if gate is None else readable(gate)
        _kernels.gate_backward(
            readable(grad_out),
            readable(coarse),
            gate,
            sizes.contiguous(),
            volume,
            order,
            grad_coarse,
            grad_gate,
        )
        return grad_coarse

    def _arguments(self, attention: Attention) -> tuple[object, ...]:
        return (
            self._group,
            readable(attention.q),
            readable(attention.k),
            readable(attention.v),
            dense(attention.selection),
            dense(attention.queries.sizes),
            attention.queries.valid_rows,
            dense(attention.keys.sizes),
            attention.keys.valid_rows,
            attention.keys.volume,
        )


MMA, WGMMA = CudaBackend(Group.MMA), CudaBackend(Group.WGMMA)


def _transposed_selection(attention: Attention) -> Tensor | None:
    if attention.selection is None:
        return None
    key_blocks = attention.k.shape[2] // attention.keys.volume
    transposed = empty_selection(attention.selection, key_blocks, attention.selection.shape[2])
    _kernels.transpose_bits(attention.selection.contiguous(), transposed)
    return transposed


def _active_sizes(attention: Attention) -> Tensor | None:
    """Scratch for active_queries.cuh, where the queries have no sizes of their own."""
    if attention.selection is None or attention.queries.sizes is not None:
        return None
    return attention.selection.new_zeros(attention.selection.shape[:3])


def dense(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def _bits(x: Tensor) -> Tensor:
    return x.view(torch.int16)


def readable(x: Tensor) -> Tensor:
    """The kernels read any layout whose rows are dense and aligned. Others are copied."""
    batch_stride, head_stride, row_stride, column_stride = x.stride()
    offsets = x.data_ptr() | (batch_stride | head_stride | row_stride) * x.element_size()
    dense_rows = column_stride == 1 and x.shape[3] <= row_stride < _ROW_STRIDE_LIMIT
    if dense_rows and offsets % _VECTOR_BYTES == 0:
        return x
    return x.new_empty(x.shape).copy_(x)
