"""Reorders a video's tokens from raster order into padded tiles, and back."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from . import _checks as checks


def build_vsa_metadata(
    dit_seq_shape: Sequence[int],
    tile_size: Sequence[int] = (4, 4, 4),
    device: torch.device | str = "cuda",
) -> dict[str, Any]:
    """Describe the tiles of a (t, h, w) grid of tokens, under FastVideo's keys.

    Tiles are in t, h, w order. Those at the far edges are clipped, and hold their tokens in raster
    order at the start of their block.
    """
    grid = checks.three_sides("dit_seq_shape", dit_seq_shape)
    sides = checks.three_sides("tile_size", tile_size)
    volume = checks.volume("tile_size", sides)
    num_tiles = tuple(-(-length // side) for length, side in zip(grid, sides, strict=True))

    # Each axis refines every token's tile and place in it, and every tile's size. All of this
    # is arithmetic on the device, so nothing synchronises.
    block = place = torch.zeros((), dtype=torch.long, device=device)
    sizes = torch.ones((), dtype=torch.long, device=device)
    for length, side, count in zip(grid, sides, num_tiles, strict=True):
        coordinate = torch.arange(length, device=device)
        extents = (length - side * torch.arange(count, device=device)).clamp(max=side)
        block = block.unsqueeze(-1) * count + coordinate // side
        place = place.unsqueeze(-1) * extents[coordinate // side] + coordinate % side
        sizes = sizes.unsqueeze(-1) * extents
    block, place, sizes = block.flatten(), place.flatten(), sizes.flatten()

    reverse = (sizes.cumsum(0) - sizes)[block] + place
    raster = torch.arange(math.prod(grid), device=device)
    return {
        "tile_partition_indices": raster.scatter(0, reverse, raster),
        "reverse_tile_partition_indices": reverse,
        "variable_block_sizes": sizes.int(),
        "non_pad_index": raster.scatter(0, reverse, block * volume + place),
        "num_tiles": num_tiles,
        "max_block_size": volume,
    }


def tile(x: Tensor, metadata: Mapping[str, Any]) -> Tensor:
    """Reorder [B, S, H, D] from raster order into tiles, padded with zeros."""
    positions = _padded_positions(x, metadata)
    _check_length(x, positions.shape[0], "the metadata's grid")
    padded = x.new_zeros(x.shape[0], _padded_length(metadata), *x.shape[2:])
    padded[:, positions] = x
    return padded


def untile(x: Tensor, metadata: Mapping[str, Any]) -> Tensor:
    """Undo `tile`."""
    positions = _padded_positions(x, metadata)
    _check_length(x, _padded_length(metadata), "the metadata's grid, once tiled,")
    return x.index_select(1, positions)


def _padded_positions(x: Tensor, metadata: Mapping[str, Any]) -> Tensor:
    """Where each token of the raster lies in the tiled sequence."""
    device = checks.tokens("x", x, "[B, S, H, D]").device
    keys = ("non_pad_index", "reverse_tile_partition_indices", "num_tiles", "max_block_size")
    if not isinstance(metadata, Mapping) or not all(key in metadata for key in keys):
        raise TypeError("metadata must be the dict that build_vsa_metadata returns.")
    non_pad = checks.tensor("The metadata", metadata["non_pad_index"], device)
    return non_pad[metadata["reverse_tile_partition_indices"]]


def _padded_length(metadata: Mapping[str, Any]) -> int:
    length: int = math.prod(metadata["num_tiles"]) * metadata["max_block_size"]
    return length


def _check_length(x: Tensor, expected: int, what: str) -> None:
    if x.shape[1] != expected:
        raise ValueError(
            f"x has {x.shape[1]} tokens, but {what} has {expected}. x must be [B, S, H, D]."
        )
