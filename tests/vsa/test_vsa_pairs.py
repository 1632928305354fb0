"""Long sequences at D=128, whose query tiles Hopper's forward kernel pairs by their selections."""

import pytest
import torch
import vsa_kernel
from vsa_cases import OUTPUT_TOLERANCE, make_case, row_errors
from vsa_kernel._verify import reference

pytestmark = pytest.mark.gpu

KEY_SIZES = [64, 64, 40, 64, 0, 16] * 64


def alike_at_a_distance(q_blocks, distances):
    """Each head's lists repeat after its own distance, with a few changes."""
    case = make_case(
        "cuda", KEY_SIZES, [64] * q_blocks, heads=len(distances), dim=128, density=0.02
    )
    changes = torch.rand_like(case.block_map, dtype=torch.float32) < 0.004
    for lists, distance in zip(case.block_map[0], distances, strict=True):
        lists[:] = lists[torch.arange(q_blocks) % distance]
    case.block_map[:] ^= changes
    case.block_map[:, :, 5::77] = False
    return case


@pytest.mark.parametrize(
    "q_blocks", [384, pytest.param(385, marks=pytest.mark.sanitize), 386, 415, 511]
)
def test_every_tile_is_computed_wherever_its_partner_lies(q_blocks):
    case = alike_at_a_distance(q_blocks, [31] if q_blocks == 385 else [1, 2, 13, 31, 32])
    arguments = case.q, case.k, case.v, case.block_map, case.k_sizes
    torch.full_like(case.q, torch.nan)  # the output then gets this memory
    out, _ = vsa_kernel.block_sparse_attn(*arguments)
    expected = [
        reference.block_sparse_attn(q, case.k, case.v, block_map, case.k_sizes)[0]
        for q, block_map in zip(case.q.split(16 * 64, 2), case.block_map.split(16, 2), strict=True)
    ]
    assert row_errors(out, torch.cat(expected, 2), floor=1).max() < 2 * OUTPUT_TOLERANCE


def test_a_head_gives_the_same_bits_alone():
    case = alike_at_a_distance(401, [3, 20, 7])
    tensors = case.q, case.k, case.v, case.block_map
    together = vsa_kernel.block_sparse_attn(*tensors, case.k_sizes)
    alone = vsa_kernel.block_sparse_attn(*(x[:, 1:2] for x in tensors), case.k_sizes)
    assert all(torch.equal(a, b[:, 1:2]) for a, b in zip(alone, together, strict=True))
