"""build_vsa_metadata, tile and untile."""

import itertools

import pytest
import torch
import vsa_kernel


def tiles_by_loops(grid, sides):
    raster = torch.arange(grid[0] * grid[1] * grid[2]).view(grid)
    starts = itertools.product(*(range(0, n, side) for n, side in zip(grid, sides, strict=True)))
    return [
        raster[t : t + sides[0], h : h + sides[1], w : w + sides[2]].flatten().tolist()
        for t, h, w in starts
    ]


@pytest.mark.parametrize("grid", [(1, 1, 1), (4, 8, 8), (5, 7, 9), (21, 30, 52)])
@pytest.mark.parametrize("sides", [(4, 4, 4), (2, 8, 8), (4, 8, 8), (1, 1, 64)])
def test_metadata_matches_its_definition(device, grid, sides):
    metadata = vsa_kernel.build_vsa_metadata(grid, sides, device)
    tiles, volume = tiles_by_loops(grid, sides), sides[0] * sides[1] * sides[2]
    order = list(itertools.chain(*tiles))
    assert {key: x.tolist() if torch.is_tensor(x) else x for key, x in metadata.items()} == {
        "tile_partition_indices": order,
        "reverse_tile_partition_indices": sorted(range(len(order)), key=order.__getitem__),
        "variable_block_sizes": [len(tile) for tile in tiles],
        "non_pad_index": [i * volume + j for i, tile in enumerate(tiles) for j in range(len(tile))],
        "num_tiles": tuple(len(range(0, n, side)) for n, side in zip(grid, sides, strict=True)),
        "max_block_size": volume,
    }


def test_tile_pads_with_zeros_and_untile_undoes_it(device):
    grid = (5, 7, 9)
    metadata = vsa_kernel.build_vsa_metadata(grid, device=device)
    x = torch.randn(2, 5 * 7 * 9, 3, 8, device=device, requires_grad=True)
    tiled = vsa_kernel.tile(x, metadata)
    for block, tokens in zip(tiled.split(64, 1), tiles_by_loops(grid, (4, 4, 4)), strict=True):
        assert torch.equal(block[:, : len(tokens)], x[:, tokens])
        assert not block[:, len(tokens) :].any()
    restored = vsa_kernel.untile(tiled, metadata)
    assert torch.equal(restored, x)
    assert torch.equal(torch.autograd.grad(restored, x, x.detach())[0], x)
