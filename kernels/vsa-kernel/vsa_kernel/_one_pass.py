"""Scratch for Hopper's backward pass in one kernel, where a call is large enough to gain by it."""

from typing import NamedTuple

import torch
from torch import Tensor

from ._backend import TILE, Attention

_HEAD_DIM = 128
_LANES = 2
_SURVEY_WORDS = 3
SHORTEST_LIST = 32  # in tiles
FEWEST_KEY_TILES_IN_LAUNCH = 256
LARGEST_SHARE_OF_GRADIENTS = 1 / 8  # that the sums may add to the memory


class Scratch(NamedTuple):
    """See OnePass in launch.h."""

    sums: Tensor | None = None
    surveys: Tensor | None = None
    left_over: Tensor | None = None


def scratch_for(attention: Attention) -> Scratch:
    """All are None for a call that is left to the two other kernels."""
    q, k = attention.q, attention.k
    longest_list = attention.most_selected * attention.keys.volume // TILE
    if attention.selection is None or q.shape[3] != _HEAD_DIM or longest_list < SHORTEST_LIST:
        return Scratch()
    if q.numel() == 0 or k.numel() == 0:
        return Scratch()
    heads_at_once = -(-FEWEST_KEY_TILES_IN_LAUNCH * TILE // k.shape[2])
    sums_bytes = _LANES * heads_at_once * q.shape[2] * _HEAD_DIM * torch.int32.itemsize
    if sums_bytes > LARGEST_SHARE_OF_GRADIENTS * (q.nbytes + 2 * k.nbytes):
        return Scratch()
    return Scratch(
        q.new_zeros(_LANES, heads_at_once, *q.shape[2:], dtype=torch.int32),
        q.new_zeros(*q.shape[:2], _SURVEY_WORDS, dtype=torch.int32),
        q.new_zeros(q.shape[:2], dtype=torch.int32),
    )
