"""The `wgmma` and `mma` backends: allocates outputs and calls the compiled kernels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ._backend import (
    Attention,
    Triple,
    empty_lse,
    empty_pooled,
    empty_selection,
    empty_tokens,
)

_kernels = torch.ops.vsa_kernel_cuda
_VECTOR_BYTES = 16
_ROW_STRIDE_LIMIT = 2**31  # the kernels hold it, in bytes, in 32 bits


@dataclass(frozen=True)
class CudaBackend:
    use_wgmma: bool

    def pool(self, x: Tensor, sizes: Tensor, volume: int) -> Tensor:
        means = empty_pooled(x, volume)
        _kernels.pool(_readable(x), sizes.contiguous(), volume, means)
        return means

    def select(
        self, pooled_q: Tensor, pooled_k: Tensor, rows: int, columns: int, topk: int
    ) -> Tensor:
        scores = pooled_q.new_empty(*pooled_q.shape[:3], pooled_k.shape[2], dtype=torch.float32)
        selection = empty_selection(pooled_q, rows, columns)
        _kernels.select(pooled_q, pooled_k, columns, topk, scores, selection)
        return selection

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
        fine: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        out, lse = empty_tokens(attention.q), empty_lse(attention.q)
        gate = None if gate is None else _readable(gate)
        _kernels.attend(*self._arguments(attention), coarse, gate, out, lse, fine)
        return out, lse

    def attend_backward(
        self,
        attention: Attention,
        fine: Tensor,
        lse: Tensor,
        grad_out: Tensor,
        pooled_grads: Triple | None = None,
    ) -> Triple:
        grads = empty_tokens(attention.q), empty_tokens(attention.k), empty_tokens(attention.v)
        _kernels.attend_backward(
            *self._arguments(attention),
            _transposed_selection(attention),
            _readable(fine),
            lse.contiguous(),
            _readable(grad_out),
            *(pooled_grads or (None, None, None)),
            lse.new_empty(*lse.shape, 2),
            *grads,
        )
        return grads

    def gate_backward(
        self,
        grad_out: Tensor,
        coarse: Tensor,
        gate: Tensor | None,
        sizes: Tensor,
        volume: int,
        grad_gate: Tensor | None,
    ) -> Tensor:
        grad_coarse = empty_pooled(grad_out, volume)
        gate = None if gate is None else _readable(gate)
        _kernels.gate_backward(
            _readable(grad_out),
            _readable(coarse),
            gate,
            sizes.contiguous(),
            volume,
            grad_coarse,
            grad_gate,
        )
        return grad_coarse

    def _arguments(self, attention: Attention) -> tuple[object, ...]:
        return (
            self.use_wgmma,
            _readable(attention.q),
            _readable(attention.k),
            _readable(attention.v),
            _dense(attention.selection),
            _dense(attention.queries.sizes),
            attention.queries.valid_rows,
            _dense(attention.keys.sizes),
            attention.keys.valid_rows,
            attention.keys.volume,
        )


def _transposed_selection(attention: Attention) -> Tensor | None:
    if attention.selection is None:
        return None
    key_blocks = attention.k.shape[2] // attention.keys.volume
    transposed = empty_selection(attention.selection, key_blocks, attention.selection.shape[2])
    _kernels.transpose_bits(attention.selection.contiguous(), transposed)
    return transposed


def _dense(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


def _readable(x: Tensor) -> Tensor:
    """The kernels read any layout whose rows are dense and aligned. Others are copied."""
    batch_stride, head_stride, row_stride, column_stride = x.stride()
    offsets = x.data_ptr() | (batch_stride | head_stride | row_stride) * x.element_size()
    dense_rows = column_stride == 1 and x.shape[3] <= row_stride < _ROW_STRIDE_LIMIT
    if dense_rows and offsets % _VECTOR_BYTES == 0:
        return x
    return x.new_empty(x.shape).copy_(x)
