"""Each way of selecting and of sorting, with so little work that racecheck can follow it.

The number of rows picks the way, so most rows are there but empty.
"""

import pytest
import torch
import vortex_topk
from topk_cases import (
    DISTRIBUTIONS,
    check_select_pages,
    check_topk,
    check_topk_output,
    check_transforms,
    int32,
)
from vortex_topk import _ways

pytestmark = [pytest.mark.gpu, pytest.mark.sanitize]

BF16, FP32 = torch.bfloat16, torch.float32
SPLIT = "cluster group"
BINNED = {"short", "binned", "gather"}  # for rows that start on 16-byte boundaries
# The type, rows, n and k, and then the ways that a GPU of an H100's size takes.
WINDOWS = {
    "resident": (BF16, 3, 6000, 70, {"resident"}),
    "cluster": (BF16, 3, 30000, 70, {"cluster", SPLIT}),
    "cluster of one": (BF16, 100, 33000, 70, {"cluster", SPLIT}),
    "aimed": (FP32, 3, 6000, 300, {"aimed"}),
    "aimed cluster": (FP32, 3, 14001, 300, {"aimed", SPLIT}),
    "gathering block": (FP32, 140, 24001, 300, {"gather"}),
    "gathering block, 16-bit": (BF16, 140, 42000, 300, {"gather"}),
    "gathering cluster": (FP32, 60, 66001, 300, {"gather", SPLIT}),
    "binning block": (FP32, 70, 9000, 600, BINNED),
    "binning cluster": (FP32, 40, 9000, 300, BINNED | {SPLIT}),
    "streaming": (FP32, 3, 600000, 60000, {"streaming"}),
}
SORTS = {
    "merge": (BF16, 3, 2000, 600, {"resident", "merge sort"}),
    "radix": (FP32, 3, 4000, 3000, {"resident", "block sort"}),
    "cluster": (BF16, 3, 10000, 9000, {"resident", "cluster sort", SPLIT}),
    "passes": (BF16, 3, 26000, 25000, {"resident", "sort in passes"}),
    "after a sieve": (BF16, 3, 1100000, 9, {"sieve", "resident", "merge sort"}),
}


def assert_ran(ways):
    """The answer was right on any GPU, but another GPU may have come to it in another way."""
    gpu = torch.cuda.get_device_properties()
    is_like_an_h100 = (gpu.major, gpu.multi_processor_count) == (9, 132)
    if not (is_like_an_h100 and vortex_topk.has_image("sm_90a")) or vortex_topk.backend() != "cuda":
        pytest.skip(
            f"the ways NOT CHECKED: they are listed for an H100's kernels, not {gpu.name}'s"
        )
    assert _ways.of_last_call() == ways


def three_rows(dtype, rows, n):
    """One that goes as planned, one of ties, and one whose winners lie far below its best."""
    generator, scores = torch.Generator().manual_seed(0), torch.zeros(rows, n, dtype=dtype)
    for row, name in enumerate(("normal", "plateau", "any bits")):
        scores[row] = DISTRIBUTIONS[name](n, dtype, generator)
    return scores.cuda(), int32([min(n, 70000)] * 3 + [0] * (rows - 3))


@pytest.mark.parametrize("way", WINDOWS)
def test_a_way_of_selecting(way):
    dtype, rows, n, k, ways = WINDOWS[way]
    scores, lengths = three_rows(dtype, rows, n)
    check_transforms(scores, k, lengths)
    assert_ran(ways)


@pytest.mark.parametrize("way", SORTS)
def test_a_way_of_sorting(way):
    dtype, rows, n, k, ways = SORTS[way]
    scores, lengths = three_rows(dtype, rows, n)
    check_topk(scores, k, lengths)
    assert_ran(ways)


@pytest.mark.parametrize(("n", "ways"), [(4000, BINNED), (9000, BINNED | {SPLIT})])
def test_the_short_way_and_the_rows_that_it_passes_on(n, ways):
    scores, _ = three_rows(FP32, 3, n)
    check_transforms(scores, 1600, int32([4000] * 3))
    assert_ran(ways)


def test_logarithmic_bins():
    scores = DISTRIBUTIONS["softmax"](9000, FP32, torch.Generator().manual_seed(0))
    check_transforms(scores[None].cuda(), 300, int32([9000]))
    assert_ran(BINNED | {SPLIT})


def test_held_pages_and_a_packed_row_that_outgrows_its_hint():
    scores, lengths = three_rows(BF16, 3, 1024)
    check_select_pages(scores, 30, lengths, bos=1, eos=1)
    check_topk_output(scores, 30, lengths, hint=300)
    assert_ran({"resident", "merge sort"})
