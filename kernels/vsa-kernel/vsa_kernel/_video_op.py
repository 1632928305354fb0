"""The whole of Video Sparse Attention as one PyTorch operator, and its backward pass.

The coarse branch is dense attention over the block means, so it runs on the same kernels as the
fine branch. Those add it to their results as they write them.

With an `order`, the tokens come and go in raster order. Only the tensors that a kernel streams are
then copied into tiles, and no copy outlives its pass.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from . import _eight_bit as eight_bit
from ._backend import (
    TILE,
    Attention,
    Backend,
    Blocks,
    Triple,
    empty_lse,
    empty_pooled,
    empty_selection,
    empty_tiled,
    empty_tokens,
    savable,
)
from ._dispatch import backend_for

# The norm to which a head's coarse gradient is scaled, well inside fp16's range at both ends.
_FP16_NORM = 4096.0


class _Saved(NamedTuple):
    """What the forward pass returns after its output, for the backward pass."""

    fine: Tensor
    lse: Tensor
    selection: Tensor
    pooled_q: Tensor
    pooled_k: Tensor
    pooled_v: Tensor
    coarse: Tensor
    coarse_lse: Tensor


def _coarse_attention(q: Tensor, k: Tensor, v: Tensor, rows: int, columns: int) -> Attention:
    queries, keys = Blocks(TILE, valid_rows=rows), Blocks(TILE, valid_rows=columns)
    return Attention(q, k, v, queries, keys, None, k.shape[2] // TILE)


def _tokens_if(wanted: bool, like: Tensor, order: Tensor | None = None) -> Tensor:
    """Operators cannot return None, so an output that is not wanted is empty."""
    return empty_tiled(like, order) if wanted else like.new_empty(0)


def _tile_and_pool(
    backend: Backend, x: Tensor, sizes: Tensor, volume: int, order: Tensor | None
) -> tuple[Tensor, Tensor]:
    if order is None:
        return x, backend.pool(x, sizes, volume)
    tiled = empty_tiled(x, order)
    return tiled, backend.pool(x, sizes, volume, order, tiled)


def _tile(backend: Backend, x: Tensor, order: Tensor | None) -> Tensor:
    if order is None:
        return x
    tiled = empty_tiled(x, order)
    backend.tile(x, order, tiled)
    return tiled


def _pooled_gradients(
    backend: Backend, saved: _Saved, grad_coarse: Tensor, rows: int, columns: int
) -> Triple:
    """A block's gradient is a sum over its tokens, and so can overflow fp16 where theirs fit."""
    pooled = saved.pooled_q, saved.pooled_k, saved.pooled_v
    dtype, scale = saved.coarse.dtype, None
    if dtype == torch.float16:
        norm = torch.linalg.vector_norm(grad_coarse, dim=(2, 3), keepdim=True)
        scale = norm.clamp_(min=1e-20).div_(_FP16_NORM)
        grad_coarse.div_(scale)
    q, k, v = (x.new_empty(x.shape, dtype=torch.float32) for x in pooled)
    attention = _coarse_attention(*pooled, rows, columns)
    backend.attend_backward(
        attention, saved.coarse, saved.coarse_lse, grad_coarse.to(dtype), (q, k, v)
    )
    return (q, k, v) if scale is None else (q.mul_(scale), k.mul_(scale), v.mul_(scale))


@torch.library.custom_op("vsa_kernel::video_attention", mutates_args=())
def video_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate: Tensor | None,
    q_sizes: Tensor,
    k_sizes: Tensor,
    order: Tensor | None,
    topk: int,
    volume: int,
    for_backward: bool,
    in_8_bits: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    backend = backend_for(q, k)
    rows, columns = len(q_sizes), len(k_sizes)
    queries, keys = Blocks(volume, q_sizes), Blocks(volume, k_sizes)
    with torch.autocast(q.device.type, enabled=False):
        pooled_q = backend.pool(q, q_sizes, volume, order)
        if in_8_bits := in_8_bits and eight_bit.runs_on(q, k):
            copy, pooled_k, pooled_v = eight_bit.quantise_and_pool(k, v, keys, order)
        else:
            k, pooled_k = _tile_and_pool(backend, k, k_sizes, volume, order)
            v, pooled_v = _tile_and_pool(backend, v, k_sizes, volume, order)
        pooled = pooled_q, pooled_k, pooled_v
        selection = backend.select(pooled_q, pooled_k, rows, columns, topk)
        coarse, coarse_lse, _ = backend.attend(_coarse_attention(*pooled, rows, columns))
        attention = Attention(q, k, v, queries, keys, selection, topk)
        if in_8_bits:
            out, lse, fine = eight_bit.attend(attention, copy, coarse, gate, order)
        else:
            # Subtracting the coarse branch from the rounded sum would spoil sharp gradients.
            out, lse, fine = backend.attend(attention, coarse, gate, for_backward, order)
    fine = q.new_empty(0) if fine is None else fine
    return out, *_Saved(fine, lse, selection, *pooled, coarse, coarse_lse)


@video_attention.register_fake
def _video_attention_fake(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate: Tensor | None,
    q_sizes: Tensor,
    k_sizes: Tensor,
    order: Tensor | None,
    topk: int,
    volume: int,
    for_backward: bool,
    in_8_bits: bool = False,
) -> tuple[Tensor, ...]:
    pooled_q = empty_pooled(q, volume, order)
    return empty_tokens(q), *_Saved(
        fine=_tokens_if(for_backward, q, order),
        lse=empty_lse(q, order),
        selection=empty_selection(q, q_sizes.shape[0], k_sizes.shape[0]),
        pooled_q=pooled_q,
        pooled_k=empty_pooled(k, volume, order),
        pooled_v=empty_pooled(v, volume, order),
        coarse=empty_tokens(pooled_q),
        coarse_lse=empty_lse(pooled_q),
    )


@torch.library.custom_op("vsa_kernel::video_attention_backward", mutates_args=())
def video_attention_backward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate: Tensor | None,
    q_sizes: Tensor,
    k_sizes: Tensor,
    order: Tensor | None,
    topk: int,
    volume: int,
    for_gate: bool,
    grad_out: Tensor,
    from_forward: list[Tensor],
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    backend, saved = backend_for(q, k), _Saved(*from_forward)
    grads, grad_gate = (empty_tokens(q), empty_tokens(k), empty_tokens(v)), _tokens_if(for_gate, q)
    with torch.autocast(q.device.type, enabled=False):
        q, k, v, grad_out = (_tile(backend, x, order) for x in (q, k, v, grad_out))
        grad_coarse = backend.gate_backward(
            grad_out, saved.coarse, gate, q_sizes, volume, grad_gate if for_gate else None, order
        )
        pooled_grads = _pooled_gradients(backend, saved, grad_coarse, len(q_sizes), len(k_sizes))
        queries, keys = Blocks(volume, q_sizes), Blocks(volume, k_sizes)
        attention = Attention(q, k, v, queries, keys, saved.selection, topk)
        backend.attend_backward(
            attention, saved.fine, saved.lse, grad_out, grads, pooled_grads, order
        )
    return *grads, grad_gate


@video_attention_backward.register_fake
def _video_attention_backward_fake(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate: Tensor | None,
    q_sizes: Tensor,
    k_sizes: Tensor,
    order: Tensor | None,
    topk: int,
    volume: int,
    for_gate: bool,
    grad_out: Tensor,
    from_forward: list[Tensor],
) -> tuple[Tensor, ...]:
    return empty_tokens(q), empty_tokens(k), empty_tokens(v), _tokens_if(for_gate, q)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    *tokens, q_sizes, k_sizes, order, ctx.topk, ctx.volume, for_backward, _ = inputs
    if not for_backward:
        raise RuntimeError(
            "vsa_kernel: this graph was traced without gradients. "
            "Trace it again with inputs that require them."
        )
    tensors = *tokens, savable(q_sizes), savable(k_sizes), order
    ctx.input_count = len(tensors)
    ctx.save_for_backward(*tensors, *output[1:])
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, grad_out: Tensor | None, *_: Tensor | None) -> tuple[Tensor | None, ...]:
    if grad_out is None:
        return (None,) * len(ctx.needs_input_grad)
    tensors, for_gate = ctx.saved_tensors, ctx.needs_input_grad[3]
    inputs, saved = tensors[: ctx.input_count], list(tensors[ctx.input_count :])
    *grads, grad_gate = video_attention_backward(
        *inputs, ctx.topk, ctx.volume, for_gate, grad_out, saved
    )
    return *grads, grad_gate if for_gate else None, *[None] * (len(ctx.needs_input_grad) - 4)


video_attention.register_autograd(_backward, setup_context=_save)
