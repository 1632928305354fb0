"""Reorders a video's tokens from raster order into padded tiles, and back."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.func import debug_unwrap

from .._ops.reorder import can_reorder, reorder
from . import checks

_INDICES = ("tile_partition_indices", "reverse_tile_partition_indices", "non_pad_index")
KEYS = (*_INDICES, "variable_block_sizes", "num_tiles", "max_block_size")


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
    checks.volume("tile_size", sides)
    # Metadata is cached, and what inference mode makes could never be used for training.
    with torch.inference_mode(False):
        return describe_tiles(grid, sides, device)


def describe_tiles(
    grid: Sequence[int], sides: Sequence[int], device: torch.device | str
) -> dict[str, Any]:
    volume = math.prod(sides)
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
    layout = Layout(metadata, checks.tokens("x", x, "[B, S, H, D]").device)
    layout.check_raster("x", x)
    if _suits_the_operator(x):
        tiled: Tensor = reorder(x, layout.order(), layout.tokens, True)
        return tiled
    tiled = x.new_zeros(x.shape[0], layout.padded_length, *x.shape[2:])
    tiled[:, layout.positions()] = x
    return tiled


def untile(x: Tensor, metadata: Mapping[str, Any]) -> Tensor:
    """Undo `tile`."""
    layout = Layout(metadata, checks.tokens("x", x, "[B, S, H, D]").device)
    _check_length("x", x, layout.padded_length, "the metadata's grid, once tiled,")
    if _suits_the_operator(x):
        raster: Tensor = reorder(x, layout.order(), layout.tokens, False)
        return raster
    return x.index_select(1, layout.positions())


class Layout:
    """A checked view of the metadata."""

    def __init__(self, metadata: Mapping[str, Any], device: torch.device) -> None:
        if not isinstance(metadata, Mapping) or not all(key in metadata for key in KEYS):
            raise TypeError("metadata must be the dict that build_vsa_metadata returns.")
        self._partition, self._reverse, self._non_pad = [
            checks.tensor("The metadata", metadata[key], device) for key in _INDICES
        ]
        self._sizes = metadata["variable_block_sizes"]
        self._blocks: int = math.prod(metadata["num_tiles"])
        self.volume = checks.volume("The metadata's max_block_size", metadata["max_block_size"])
        self.tokens = self._reverse.shape[0]
        self.padded_length = self._blocks * self.volume

    def check_raster(self, name: str, x: Tensor) -> None:
        _check_length(name, x, self.tokens, "the metadata's grid")

    def sizes(self) -> Tensor:
        name, why = "The metadata's variable_block_sizes", "one size for each block"
        return checks.integers(name, self._sizes, [self._blocks], why, self._non_pad)

    def positions(self) -> Tensor:
        """Where each token of the raster lies in the tiled sequence."""
        return self._non_pad[self._reverse]

    def order(self) -> Tensor:
        """The token of the raster at each position of the tiled sequence, or -1."""
        padding = self._non_pad.new_full((self.padded_length,), -1, dtype=torch.long)
        return padding.scatter_(0, self._non_pad.long(), self._partition.long())


def _suits_the_operator(x: Tensor) -> bool:
    """Plain indexing serves the rest, as it works with subclasses, torch.func and tangents."""
    if not can_reorder(x) or checks.has_tangent(x):
        return False
    return torch.compiler.is_compiling() or (type(x) is Tensor and debug_unwrap(x) is x)


def _check_length(name: str, x: Tensor, expected: int, what: str) -> None:
    if x.shape[1] != expected:
        raise ValueError(
            f"{name} has {x.shape[1]} tokens, but {what} has {expected}. "
            f"{name} must be [B, S, H, D]."
        )
