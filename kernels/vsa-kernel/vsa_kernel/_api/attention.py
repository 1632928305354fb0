"""The public attention functions."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from .._ops.sparse import pack_indices, pack_map, sparse_attention
from .._ops.video import need_gradient, video_inference, video_training
from . import checks
from .shortcut import try_raster
from .tiling import Layout


def video_sparse_attn(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    variable_block_sizes: Tensor,
    q_variable_block_sizes: Tensor,
    topk: int,
    block_size: int | Sequence[int] = 64,
    compress_attn_weight: Tensor | None = None,
    *,
    precision: str = "16bit",
) -> Tensor:
    """Video Sparse Attention on tiled [B, H, S, D] tensors.

    Each query block attends exactly to the `topk` key blocks whose means score highest against its
    own. Attention among the means is added, multiplied by `compress_attn_weight` if that is given.

    The two size vectors, keys first, count the valid tokens at the start of each block. Padded rows
    of the result are zero. `block_size` is a tile shape or its volume: 64, 128 or 256.

    `precision="8bit"` is for inference on Hopper. It is faster, and has an error of a few percent.
    """
    volume = checks.volume("block_size", block_size)
    q, k, v = checks.qkv(q, k, v, volume)
    k_sizes = checks.block_sizes("variable_block_sizes", variable_block_sizes, k, volume)
    q_sizes = checks.block_sizes("q_variable_block_sizes", q_variable_block_sizes, q, volume)
    gate = None if compress_attn_weight is None else checks.gate(compress_attn_weight, q, q.dtype)
    return _video(q, k, v, gate, q_sizes, k_sizes, None, topk, volume, precision)


def video_sparse_attn_bshd(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    variable_block_sizes: Tensor,
    q_variable_block_sizes: Tensor,
    topk: int,
    block_size: int | Sequence[int] = 64,
    compress_attn_weight: Tensor | None = None,
    *,
    precision: str = "16bit",
) -> Tensor:
    """`video_sparse_attn` on [B, S, H, D] tensors, which are read in place."""
    q = checks.tokens("q", q, "[B, S, H, D]")
    k = checks.tokens("k", k, "[B, S, H, D]")
    v = checks.tokens("v", v, "[B, S, H, D]")
    gate = None if compress_attn_weight is None else checks.gate(compress_attn_weight, q, q.dtype)
    return video_sparse_attn(
        q.transpose(1, 2),
        k.transpose(1, 2),
        v.transpose(1, 2),
        variable_block_sizes,
        q_variable_block_sizes,
        topk,
        block_size,
        None if gate is None else gate.transpose(1, 2),
        precision=precision,
    ).transpose(1, 2)


def video_sparse_attn_raster(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    metadata: Mapping[str, Any],
    topk: int,
    compress_attn_weight: Tensor | None = None,
    *,
    precision: str = "16bit",
) -> Tensor:
    """`video_sparse_attn_bshd` between `tile` and `untile`, without most of their copying.

    All tensors are [B, S, H, D] in raster order, with the tokens of the metadata's grid.
    """
    out = (
        try_raster(q, k, v, compress_attn_weight, metadata, topk) if precision == "16bit" else None
    )
    if out is not None:
        return out
    raster_q = checks.tokens("q", q, "[B, S, H, D]")
    layout = Layout(metadata, q.device)
    for name, x in (("q", q), ("k", k), ("v", v)):
        layout.check_raster(name, checks.tokens(name, x, "[B, S, H, D]"))
    q, k, v = checks.qkv(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), 1)
    gate = None
    if compress_attn_weight is not None:
        gate = checks.gate(compress_attn_weight, raster_q, q.dtype).transpose(1, 2)
    sizes, order = layout.sizes(), layout.order()
    out = _video(q, k, v, gate, sizes, sizes, order, topk, layout.volume, precision)
    return out.transpose(1, 2)


def block_sparse_attn(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    block_map: Tensor,
    variable_block_sizes: Tensor,
    *,
    block_size: int | Sequence[int] = 64,
    precision: str = "16bit",
) -> tuple[Tensor, Tensor]:
    """Attention on [B, H, S, D] tensors, between the pairs of blocks that a map marks.

    `block_map` is bool [B, H, Nq, Nk] or [H, Nq, Nk]. Returns the output, and the natural
    log-sum-exp of the scaled logits as fp32 [B, H, Sq]. A row without keys gives 0 and -inf.
    """
    volume = checks.volume("block_size", block_size)
    q, k, v = checks.qkv(q, k, v, volume)
    sizes = checks.block_sizes("variable_block_sizes", variable_block_sizes, k, volume)
    rows, columns = q.shape[2] // volume, k.shape[2] // volume
    selection = pack_map(checks.block_map(block_map, q, rows, columns, volume))
    return _sparse(q, k, v, selection, sizes, columns, volume, precision)


def block_sparse_attn_from_indices(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    q2k_idx: Tensor,
    q2k_num: Tensor,
    variable_block_sizes: Tensor,
    *,
    block_size: int | Sequence[int] = 64,
    precision: str = "16bit",
) -> tuple[Tensor, Tensor]:
    """`block_sparse_attn`, with each query block's key blocks as a list.

    Of `q2k_idx[b, h, i]`, the first `q2k_num[b, h, i]` entries count, in any order. A repeated
    index counts once, and one out of range is ignored.
    """
    volume = checks.volume("block_size", block_size)
    q, k, v = checks.qkv(q, k, v, volume)
    sizes = checks.block_sizes("variable_block_sizes", variable_block_sizes, k, volume)
    lists, columns = (q.shape[0], q.shape[1], q.shape[2] // volume), k.shape[2] // volume
    capacity = checks.tokens("q2k_idx", q2k_idx, "[B, H, Nq, M]").shape[3]
    indices = checks.integers("q2k_idx", q2k_idx, (*lists, capacity), "B, H, Nq, M", q)
    counts = checks.integers("q2k_num", q2k_num, lists, "B, H, Nq", q)
    selection = pack_indices(indices, counts, columns)
    return _sparse(q, k, v, selection, sizes, min(capacity, columns), volume, precision)


def _video(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    gate: Tensor | None,
    q_sizes: Tensor,
    k_sizes: Tensor,
    order: Tensor | None,
    topk: int,
    volume: int,
    precision: str,
) -> Tensor:
    topk = min(checks.topk(topk), k_sizes.shape[0])
    arguments = gate, q, k, v, q_sizes, k_sizes, order, topk, volume
    in_8_bits = checks.is_8bit(precision, q, k, v, gate)
    out: Tensor
    if need_gradient(q, k, v, gate):
        out = video_training(*arguments)[0]
    else:
        out = video_inference(in_8_bits, *arguments)
    return out


def _sparse(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    selection: Tensor,
    sizes: Tensor,
    most: int,
    volume: int,
    precision: str,
) -> tuple[Tensor, Tensor]:
    in_8_bits = checks.is_8bit(precision, q, k, v)
    out, unscaled_lse = sparse_attention(q, k, v, selection, sizes, most, volume, in_8_bits)
    return out, unscaled_lse * q.shape[3] ** -0.5
