"""The whole of Video Sparse Attention as one PyTorch operator, and its backward pass.

The coarse branch is dense attention over the block means, so it runs on the same kernels as the
fine branch. Those add it to their results as they write them.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._backend import (
    TILE,
    Attention,
    Blocks,
    empty_lse,
    empty_pooled,
    empty_selection,
    empty_tokens,
)
from ._dispatch import backend_for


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


def _tokens_if(wanted: bool, like: Tensor) -> Tensor:
    """Operators cannot return None, so an output that is not wanted is empty."""
    return empty_tokens(like) if wanted else like.new_empty(0)


@torch.library.custom_op("vsa_kernel::video_attention", mutates_args=())
def video_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate: Tensor | None,
    q_sizes: Tensor,
    k_sizes: Tensor,
    topk: int,
    volume: int,
    for_backward: bool,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor]:
    backend = backend_for(q, k)
    rows, columns = q.shape[2] // volume, k.shape[2] // volume
    with torch.autocast(q.device.type, enabled=False):
        pooled = (
            backend.pool(q, q_sizes, volume),
            backend.pool(k, k_sizes, volume),
            backend.pool(v, k_sizes, volume),
        )
        selection = backend.select(pooled[0], pooled[1], rows, columns, topk)
        coarse, coarse_lse = backend.attend(_coarse_attention(*pooled, rows, columns))
        # Subtracting the coarse branch from the rounded sum would spoil sharp gradients.
        fine = _tokens_if(for_backward, q)
        queries, keys = Blocks(volume, q_sizes), Blocks(volume, k_sizes)
        attention = Attention(q, k, v, queries, keys, selection, topk)
        out, lse = backend.attend(attention, coarse, gate, fine if for_backward else None)
    return out, *_Saved(fine, lse, selection, *pooled, coarse, coarse_lse)


@video_attention.register_fake
def _video_attention_fake(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate: Tensor | None,
    q_sizes: Tensor,
    k_sizes: Tensor,
    topk: int,
    volume: int,
    for_backward: bool,
) -> tuple[Tensor, ...]:
    pooled_q = empty_pooled(q, volume)
    return empty_tokens(q), *_Saved(
        fine=_tokens_if(for_backward, q),
        lse=empty_lse(q),
        selection=empty_selection(q, q.shape[2] // volume, k.shape[2] // volume),
        pooled_q=pooled_q,
        pooled_k=empty_pooled(k, volume),
        pooled_v=empty_pooled(v, volume),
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
    topk: int,
    volume: int,
    for_gate: bool,
    grad_out: Tensor,
    from_forward: list[Tensor],
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    backend, saved = backend_for(q, k), _Saved(*from_forward)
    rows, columns = q.shape[2] // volume, k.shape[2] // volume
    with torch.autocast(q.device.type, enabled=False):
        grad_gate = _tokens_if(for_gate, q)
        grad_coarse = backend.gate_backward(
            grad_out, saved.coarse, gate, q_sizes, volume, grad_gate if for_gate else None
        )
        pooled_grads = backend.attend_backward(
            _coarse_attention(saved.pooled_q, saved.pooled_k, saved.pooled_v, rows, columns),
            saved.coarse,
            saved.coarse_lse,
            grad_coarse,
        )
        queries, keys = Blocks(volume, q_sizes), Blocks(volume, k_sizes)
        attention = Attention(q, k, v, queries, keys, saved.selection, topk)
        grads = backend.attend_backward(attention, saved.fine, saved.lse, grad_out, pooled_grads)
    return *grads, grad_gate


@video_attention_backward.register_fake
def _video_attention_backward_fake(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate: Tensor | None,
    q_sizes: Tensor,
    k_sizes: Tensor,
    topk: int,
    volume: int,
    for_gate: bool,
    grad_out: Tensor,
    from_forward: list[Tensor],
) -> tuple[Tensor, ...]:
    return empty_tokens(q), empty_tokens(k), empty_tokens(v), _tokens_if(for_gate, q)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    *tensors, ctx.topk, ctx.volume, for_backward = inputs
    if not for_backward:
        raise RuntimeError(
            "vsa_kernel: this graph was traced without gradients. "
            "Trace it again with inputs that require them."
        )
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
    return *grads, grad_gate if for_gate else None, None, None, None, None, None


video_attention.register_autograd(_backward, setup_context=_save)
