"""The public attention functions."""

from collections.abc import Sequence

import torch
from torch import Tensor

from . import _checks as checks
from ._backend import TILE
from ._sparse_op import pack_indices, pack_map, sparse_attention
from ._video_op import video_attention


def video_sparse_attn(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    variable_block_sizes: Tensor,
    q_variable_block_sizes: Tensor,
    topk: int,
    block_size: int | Sequence[int] = 64,
    compress_attn_weight: Tensor | None = None,
) -> Tensor:
    """Video Sparse Attention on tiled [B, H, S, D] tensors.

    Each query block attends exactly to the `topk` key blocks whose means score highest against its
    own. Attention among the means is added, multiplied by `compress_attn_weight` if that is given.

    The two size vectors, keys first, count the valid tokens at the start of each block. Padded rows
    of the result are zero. `block_size` is a tile shape or its volume: 64, 128 or 256.
    """
    volume = checks.volume("block_size", block_size)
    q, k, v = checks.qkv(q, k, v, volume)
    k_sizes = checks.block_sizes("variable_block_sizes", variable_block_sizes, k, volume)
    q_sizes = checks.block_sizes("q_variable_block_sizes", q_variable_block_sizes, q, volume)
    gate = None if compress_attn_weight is None else checks.gate(compress_attn_weight, q)
    topk = min(checks.topk(topk), k.shape[2] // volume)
    for_backward = torch.is_grad_enabled() and any(
        x is not None and x.requires_grad for x in (q, k, v, gate)
    )
    out: Tensor = video_attention(q, k, v, gate, q_sizes, k_sizes, topk, volume, for_backward)[0]
    return out


def video_sparse_attn_bshd(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    variable_block_sizes: Tensor,
    q_variable_block_sizes: Tensor,
    topk: int,
    block_size: int | Sequence[int] = 64,
    compress_attn_weight: Tensor | None = None,
) -> Tensor:
    """`video_sparse_attn` on [B, S, H, D] tensors, which are read in place."""
    q = checks.tokens("q", q, "[B, S, H, D]")
    k = checks.tokens("k", k, "[B, S, H, D]")
    v = checks.tokens("v", v, "[B, S, H, D]")
    gate = None if compress_attn_weight is None else checks.gate(compress_attn_weight, q)
    return video_sparse_attn(
        q.transpose(1, 2),
        k.transpose(1, 2),
        v.transpose(1, 2),
        variable_block_sizes,
        q_variable_block_sizes,
        topk,
        block_size,
        None if gate is None else gate.transpose(1, 2),
    ).transpose(1, 2)


def block_sparse_attn(
    q: Tensor, k: Tensor, v: Tensor, block_map: Tensor, variable_block_sizes: Tensor
) -> tuple[Tensor, Tensor]:
    """Attention on [B, H, S, D] tensors, between the pairs of 64-token blocks that a map marks.

    `block_map` is bool [B, H, Nq, Nk] or [H, Nq, Nk]. Returns the output, and the natural
    log-sum-exp of the scaled logits as fp32 [B, H, Sq]. A row without keys gives 0 and -inf.
    """
    q, k, v = checks.qkv(q, k, v, TILE)
    sizes = checks.block_sizes("variable_block_sizes", variable_block_sizes, k, TILE)
    rows, columns = q.shape[2] // TILE, k.shape[2] // TILE
    selection = pack_map(checks.block_map(block_map, q, rows, columns))
    out, lse = sparse_attention(q, k, v, selection, sizes, columns)
    return out, lse


def block_sparse_attn_from_indices(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    q2k_idx: Tensor,
    q2k_num: Tensor,
    variable_block_sizes: Tensor,
) -> tuple[Tensor, Tensor]:
    """`block_sparse_attn`, with each query block's key blocks as a list.

    Of `q2k_idx[b, h, i]`, the first `q2k_num[b, h, i]` entries count, in any order. A repeated
    index counts once, and one out of range is ignored.
    """
    q, k, v = checks.qkv(q, k, v, TILE)
    sizes = checks.block_sizes("variable_block_sizes", variable_block_sizes, k, TILE)
    lists, columns = (q.shape[0], q.shape[1], q.shape[2] // TILE), k.shape[2] // TILE
    capacity = checks.tokens("q2k_idx", q2k_idx, "[B, H, Nq, M]").shape[3]
    indices = checks.integers("q2k_idx", q2k_idx, (*lists, capacity), "B, H, Nq, M", q)
    counts = checks.integers("q2k_num", q2k_num, lists, "B, H, Nq", q)
    selection = pack_indices(indices, counts, columns)
    out, lse = sparse_attention(q, k, v, selection, sizes, min(capacity, columns))
    return out, lse
