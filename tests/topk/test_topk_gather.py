"""Rows that defeat the single read's sampled limit, and short rows in a wide buffer."""

import pytest
import torch
from topk_cases import (
    DISTRIBUTIONS,
    DTYPES,
    check_all,
    check_repeated,
    check_transforms,
    int32,
    make_scores,
)

pytestmark = pytest.mark.gpu

# Between them these give a row clusters of several sizes, and lone blocks of every size.
ROW_COUNTS = [1, 14, 30, 60, 130, 260, 1100]


def sampled_by(threads, n):
    """The scores that a block of this size samples from an aligned row: see limit.cuh."""
    thread = torch.arange(threads)
    fraction = (thread * 2**32 + thread * 0x9E3779B9 % 2**32) // threads
    return (fraction * (n // 8) // 2**32 * 8)[:, None] + torch.arange(8)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rows", ROW_COUNTS)
@pytest.mark.parametrize(("n", "k"), [(33000, 2048), (131077, 1), (163840, 512), (100000, 4000)])
def test_every_distribution_for_every_team(dtype, rows, n, k):
    scores = make_scores(len(DISTRIBUTIONS), n, dtype)
    check_repeated(scores, k, int32([n - row for row in range(len(scores))]), rows)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("rows", [40, 140])
def test_a_sample_that_misleads_the_single_read_changes_nothing(dtype, rows):
    n, k = 200000, 2048
    sampled = torch.cat([sampled_by(threads, n) for threads in (256, 512, 1024)])
    scores = make_scores(1, n, dtype).repeat(5, 1)
    scores[3] = scores[3].sort().values
    scores[0, sampled_by(512, n)[::8]] = 100  # too few pass the limit
    scores[1, sampled] = scores[3, sampled] = -100  # too many do
    scores[2, sampled] = torch.nan
    scores[4] = 1
    check_repeated(scores, k, int32([n] * 5), rows)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rows", ROW_COUNTS)
def test_the_length_decides_the_work_in_a_wide_buffer(dtype, rows):
    n, k = 140000, 2048
    edges = [edge + step for edge in (k, 8192, 16384, 32768) for step in (-1, 0, 1)]
    check_repeated(make_scores(15, n, dtype), k, int32([0, 1, *edges, n]), rows)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize(("copies", "n"), [(1, 50001), (5, 140001), (17, 50001)])
def test_windows_of_every_alignment_up_to_the_end_of_the_tensor(dtype, copies, n):
    lengths = int32([n - 9, 40, 3000, 0, n - 20, 20000, n - 11, n, n]).repeat(copies)
    scores = make_scores(9, n, dtype).repeat(copies, 1)
    check_transforms(scores.cuda(), 300, lengths, int32(range(9)).repeat(copies))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("rows", "n"), [(39, 200001), (143, 42001)])
def test_every_function_reads_long_rows_once(dtype, rows, n):
    lengths = int32([n - row * (n // rows) for row in range(rows)])
    check_all(make_scores(rows, n, dtype).cuda(), 2000, lengths, bos=1, eos=2)
