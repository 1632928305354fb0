"""Says which calls try Hopper's backward pass in one kernel. The GPU then chooses head by head."""

import torch
from torch import Tensor

from ._backend import TILE, Attention

_HEAD_DIM = 128
SHORTEST_LIST = 32  # in tiles
FEWEST_KEY_TILES = 256  # a launch takes one head, which must fill the GPU
FEWEST_HEADS = 5  # one lends its memory, and the others overlap in two streams
MOST_QUERIES = 98_304  # past this, too many of a head's sums fall out of L2
STATS_OF_QUERY = 12  # three numbers, for four heads at a time


def scratch_for(attention: Attention) -> Tensor | None:
    """OnePass of launch.h, or None for a call that is left to the two other kernels."""
    batch, heads, queries, dim = attention.q.shape
    keys, volume = attention.k.shape[2], attention.keys.volume
    is_tried = (
        attention.selection is not None
        and dim == _HEAD_DIM
        and attention.most_selected * volume >= SHORTEST_LIST * TILE
        and batch * heads >= FEWEST_HEADS
        and keys >= FEWEST_KEY_TILES * TILE
        and 0 < queries <= min(keys, MOST_QUERIES)
    )
    return attention.q.new_zeros(5, batch * heads, dtype=torch.int32) if is_tried else None
