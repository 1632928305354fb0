"""The steps that a backend implements, and the layouts of what they exchange.

Token tensors are [B, H, S, D]. A pooled tensor has one row a block, and zero rows up to a multiple
of 64. A selection is a bit matrix, int32 [B, H, Nq, ceil(Nk / 32)], lowest bit first.
"""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

TILE = 64
WORD_BITS = 32

Triple = tuple[Tensor, Tensor, Tensor]


@dataclass(frozen=True)
class Blocks:
    """Which tokens of a sequence are valid: a prefix of each block, or else of the sequence."""

    volume: int
    sizes: Tensor | None = None
    valid_rows: int = 0


@dataclass(frozen=True)
class Attention:
    q: Tensor
    k: Tensor
    v: Tensor
    queries: Blocks
    keys: Blocks
    selection: Tensor | None  # None selects every block
    most_selected: int  # no row of the selection has more bits set


class Backend(Protocol):
    def pool(self, x: Tensor, sizes: Tensor, volume: int) -> Tensor:
        """Each block's mean over its valid tokens."""

    def select(
        self, pooled_q: Tensor, pooled_k: Tensor, rows: int, columns: int, topk: int
    ) -> Tensor:
        """The `topk` best key blocks of each query block, with ties to the lower index."""

    def pack_map(self, block_map: Tensor) -> Tensor:
        """The selection of a bool [B, H, Nq, Nk]."""

    def pack_indices(self, indices: Tensor, counts: Tensor, columns: int) -> Tensor:
        """The selection of index lists, less the indices that are out of range."""

    def attend(
        self,
        attention: Attention,
        coarse: Tensor | None = None,
        gate: Tensor | None = None,
        fine: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """(attention + coarse[block] * gate, lse). `fine` receives the attention alone."""

    def attend_backward(
        self,
        attention: Attention,
        fine: Tensor,
        lse: Tensor,
        grad_out: Tensor,
        pooled_grads: Triple | None = None,
    ) -> Triple:
        """The gradients of q, k and v, plus those that reach them through their means."""

    def gate_backward(
        self,
        grad_out: Tensor,
        coarse: Tensor,
        gate: Tensor | None,
        sizes: Tensor,
        volume: int,
        grad_gate: Tensor | None,
    ) -> Tensor:
        """The gradient of `coarse`. `grad_gate` receives the gate's."""


def whole_tiles(rows: int) -> int:
    return (rows + TILE - 1) // TILE * TILE


def empty_tokens(like: Tensor) -> Tensor:
    """A dense tensor with heads and tokens in the same memory order as `like`."""
    batch, heads, length, dim = like.shape
    if like.stride(1) < like.stride(2):
        return like.new_empty(batch, length, heads, dim).transpose(1, 2)
    return like.new_empty(batch, heads, length, dim)


def empty_lse(q: Tensor) -> Tensor:
    return q.new_empty(q.shape[:3], dtype=torch.float32)


def empty_pooled(x: Tensor, volume: int) -> Tensor:
    batch, heads, length, dim = x.shape
    return x.new_empty(batch, heads, whole_tiles(length // volume), dim)


def empty_selection(like: Tensor, rows: int, columns: int) -> Tensor:
    words = (columns + WORD_BITS - 1) // WORD_BITS
    return like.new_empty(*like.shape[:2], rows, words, dtype=torch.int32)
