"""Each way of selecting and of sorting, with so little work that racecheck can follow it.

The number of rows picks the way, so most rows are there but empty.
"""

import pytest
import torch
from topk_cases import (
    DISTRIBUTIONS,
    check_select_pages,
    check_topk,
    check_topk_output,
    check_transforms,
    int32,
)

pytestmark = [pytest.mark.gpu, pytest.mark.sanitize]

BF16, FP32 = torch.bfloat16, torch.float32
# The type, rows, n and k.
WINDOWS = {
    "resident": (BF16, 3, 6000, 70),
    "cluster": (BF16, 3, 30000, 70),
    "cluster of one": (BF16, 100, 33000, 70),
    "aimed block": (FP32, 3, 6000, 300),
    "aimed cluster": (FP32, 3, 14000, 300),
    "gathering block": (FP32, 140, 24000, 300),
    "gathering block, 16-bit": (BF16, 140, 42000, 300),
    "gathering cluster": (FP32, 60, 66000, 300),
    "streaming": (FP32, 3, 600000, 60000),
}
SORTS = {
    "merge": (BF16, 3, 2000, 600),
    "radix": (FP32, 3, 4000, 3000),
    "cluster": (BF16, 3, 10000, 9000),
    "passes": (BF16, 3, 26000, 25000),
    "after a sieve": (BF16, 3, 1100000, 9),
}


def three_rows(dtype, rows, n):
    """One that goes as planned, one of ties, and one whose winners lie far below its best."""
    generator, scores = torch.Generator().manual_seed(0), torch.zeros(rows, n, dtype=dtype)
    for row, name in enumerate(("normal", "plateau", "any bits")):
        scores[row] = DISTRIBUTIONS[name](n, dtype, generator)
    return scores.cuda(), int32([min(n, 70000)] * 3 + [0] * (rows - 3))


@pytest.mark.parametrize("way", WINDOWS)
def test_a_way_of_selecting(way):
    dtype, rows, n, k = WINDOWS[way]
    scores, lengths = three_rows(dtype, rows, n)
    check_transforms(scores, k, lengths)


@pytest.mark.parametrize("way", SORTS)
def test_a_way_of_sorting(way):
    dtype, rows, n, k = SORTS[way]
    scores, lengths = three_rows(dtype, rows, n)
    check_topk(scores, k, lengths)


def test_held_pages_and_a_packed_row_that_outgrows_its_hint():
    scores, lengths = three_rows(BF16, 3, 1024)
    check_select_pages(scores, 30, lengths, bos=1, eos=1)
    check_topk_output(scores, 30, lengths, hint=300)
