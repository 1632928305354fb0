"""Plain fp32 windows when rows are few: short and long, with crowded bins and with plateaus."""

import pytest
import torch
import vortex_topk
from topk_cases import (
    DISTRIBUTIONS,
    DTYPES,
    check_repeated,
    check_transforms,
    int32,
    make_scores,
)
from vortex_topk import _ways

pytestmark = pytest.mark.gpu

MOST_FINALISTS = 512
TEAMS = [1, 14, 30, 60, 120, 260]  # rows, for each size of cluster, and two blocks a multiprocessor


def check_binned(scores, k, lengths, rows):
    check_repeated(scores, k, int32(lengths), rows)
    has_room = rows <= 2 * torch.cuda.get_device_properties().multi_processor_count
    if vortex_topk.backend() == "cuda" and has_room:
        assert {"binned", "short"} <= _ways.of_last_call()


@pytest.mark.parametrize(
    ("rows", "n"), [(1, 163840), (1, 300000), (9, 40004), (64, 163840), (30, 8200)]
)
@pytest.mark.parametrize("k", [1, 512, 2048])
def test_every_distribution_at_the_edges_of_the_short_way(rows, n, k):
    scores = make_scores(len(DISTRIBUTIONS), n, torch.float32)
    for length in (0, k, k + 1, k + 129, 4093, 4096, 4097, 5121, 8189, 8192, 8193):
        check_binned(scores, k, [length] * len(scores), rows)


@pytest.mark.parametrize("rows", [1, 260])
@pytest.mark.parametrize(("n", "k"), [(4, 1), (260, 3), (1024, 600), (4096, 1), (4096, 2048)])
def test_every_distribution_in_a_narrow_buffer(rows, n, k):
    scores = make_scores(len(DISTRIBUTIONS), n, torch.float32)
    for length in {k + 1, min(n, 255), min(n, 256), min(n, 257), n - 1, n}:
        check_binned(scores, k, [length] * len(scores), rows)


@pytest.mark.parametrize("rows", TEAMS)
@pytest.mark.parametrize(("n", "k"), [(16388, 2048), (70000, 1), (163840, 2048), (400000, 512)])
def test_every_distribution_in_long_rows(rows, n, k):
    scores = make_scores(len(DISTRIBUTIONS), n, torch.float32)
    check_binned(scores, k, [n - 13 * row for row in range(len(scores))], rows)


@pytest.mark.parametrize("rows", [120, 260])
@pytest.mark.parametrize(("n", "k"), [(131072, 700), (131072, 2048), (180000, 700)])
def test_rows_on_both_sides_of_what_a_block_can_keep(rows, n, k):
    scores = torch.randn(1, n, generator=torch.Generator().manual_seed(0))
    edges = (45600, 59700, 74700, 163900)  # with an H100's shared memory
    lengths = [edge + step for edge in edges for step in range(-300, 300, 31)]
    lengths += [*range(74000, 75200, 31), *range(163800, 164100, 31)]
    check_binned(scores.expand(len(lengths), -1), k, lengths, rows)


@pytest.mark.parametrize("rows", TEAMS)
@pytest.mark.parametrize("k", [1, 20, 2048])
def test_a_long_tail_with_every_kind_of_score_in_it(rows, k):
    """Its bins go by the scores' bits, which must not reorder NaNs, zeros or negative scores."""
    n, generator = 40000, torch.Generator().manual_seed(0)
    scores = (4 * torch.randn(8, n, generator=generator)).exp()
    scores[1] *= 1e-42
    scores[2] *= 1e25
    scores[3] = scores[3].bfloat16()
    scores[4] -= scores[4].kthvalue(n - k + 1).values
    scores[5] *= torch.randn(n, generator=generator).sign()
    scores[6, ::3] = -torch.inf
    specials = [torch.nan, -torch.nan, torch.inf, -torch.inf, 0.0, -0.0, -1e-40, -3e38]
    scores[1:, 5::2500] = torch.tensor(specials * 2)
    check_binned(scores, k, [n] * len(scores), rows)


@pytest.mark.parametrize("rows", [1, 60, 120])
@pytest.mark.parametrize("n", [4000, 30000])
@pytest.mark.parametrize("finalists", [1, 130, MOST_FINALISTS, MOST_FINALISTS + 1])
def test_the_kth_is_first_last_or_amid_the_ties_of_its_bin(rows, n, finalists):
    generator = torch.Generator().manual_seed(0)
    for taken in (1, finalists // 2 + 1, finalists):
        scores, better = torch.rand(30000, generator=generator), 2048 - taken
        scores[:better] += 1.4
        scores[better : better + finalists] = 1.2
        scores[:n] = scores[torch.randperm(n, generator=generator)]
        check_binned(scores[None], 2048, [n], rows)


@pytest.mark.parametrize("rows", TEAMS)
@pytest.mark.parametrize("n", [4000, 70000])
def test_winners_that_lie_together(rows, n):
    k, generator = 2048, torch.Generator().manual_seed(0)
    runs = [(0, k), (n - k, k), (n // 2 - 700, 1500), (n // 8 - 1, 40), (n - 17, 17)]
    runs += [(8191, 40)] if n > 8192 else []
    scores = torch.randn(len(runs), n, generator=generator)
    for row, (start, length) in zip(scores, runs, strict=True):
        row[start : start + length] += 6
    check_binned(scores, k, [n] * len(runs), rows)


@pytest.mark.parametrize("taken", [1, 8, 9, 150, 300])
def test_a_short_rows_finalists_are_neighbours(taken):
    scores = torch.rand(4000, generator=torch.Generator().manual_seed(0))
    scores[-700:] += 1.4
    scores[253:553] = 1.2
    check_binned(scores[None], 700 + taken, [4000], 1)


@pytest.mark.parametrize("rows", TEAMS)
@pytest.mark.parametrize("level", [0.0, 2.5, -torch.inf, torch.inf])
def test_a_plateau_that_starts_late_with_scores_on_both_sides(rows, level):
    """Its first scores win, wherever the parts are cut. Zeros of either sign tie."""
    n, k, generator = 60003, 2000, torch.Generator().manual_seed(0)
    starts = [0, 15, 7490, 20000, 29000]
    scores = torch.full((len(starts), n + 1), level)
    for row, start in zip(scores, starts, strict=True):
        if level == 0:
            row[::3] = -0.0
        row[:start] = level - 1 if level < torch.inf else 1
        where = torch.randperm(n, generator=generator)
        row[where[:300]] = 3 + torch.rand(300, generator=generator)
        row[where[300:600]] = -1e-30
        row[where[600:605]] = torch.nan
    check_binned(scores, k, [n] * len(starts), rows)


@pytest.mark.sanitize
@pytest.mark.parametrize("page_size", [16, 32, 64, 2**20])
@pytest.mark.parametrize("skew", [0, 1])
def test_rows_up_to_the_end_of_the_tensor(page_size, skew):
    lengths = int32([0, 7, 301, 302, 383, 384, 385, 1025, 2049, 4095, 4201, 8193, 9001, 2**30])
    scores = torch.randn(len(lengths), 9004 + skew, generator=torch.Generator().manual_seed(0))
    scores[:, 7:14] = torch.tensor([torch.nan, torch.inf, -torch.inf, -0.0, 0.0, 3e38, -3e38])
    scores[::2, 20:120] = 0.5  # ties, near the k-th of some rows
    check_transforms(scores.cuda()[:, skew:], 300, lengths, page_size=page_size)


@pytest.mark.sanitize
@pytest.mark.parametrize("n", [2, 5, 4093, 8197, 8198, 8199])
def test_one_row_that_ends_inside_a_vector(n):
    check_transforms(make_scores(1, n, torch.float32).cuda(), min(n - 1, 2048), int32([n]))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("rows", [1, 14, 60, 260])
@pytest.mark.parametrize("floor", [0.0, -torch.inf])
def test_rows_that_are_flat_but_for_some_runs(dtype, rows, floor):
    n, k, generator = 131072, 2048, torch.Generator().manual_seed(0)
    kept = [(8, 2048), (8, 300), (8, 256), (8, 255), (1, 2049), (1, 250), (64, 40), (1, 0)]
    scores = torch.full((len(kept), n), floor)
    for row, (length, runs) in zip(scores, kept, strict=True):
        where = torch.randperm(n // length, generator=generator)[:runs]
        row.view(-1, length)[where] = torch.rand(runs, length, generator=generator) + 1
    scores[-1, -k:] = 1
    check_repeated(scores.to(dtype), k, int32([n] * len(kept)), rows)
