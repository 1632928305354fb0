"""fp32 rows that registers hold: crowded bins, short page tables, and lengths that come late."""

import pytest
import torch
import vortex_topk
from topk_cases import (
    DISTRIBUTIONS,
    assert_same,
    check_all,
    check_repeated,
    expected_positions,
    expected_slots,
    int32,
    make_pages,
    make_scores,
)
from vortex_topk import _ways

pytestmark = pytest.mark.gpu

MOST_FINALISTS = 256


@pytest.fixture(autouse=True, params=[(), ("binned",)], ids=["as planned", "not binned"])
def barred(request):
    """Binning goes before aiming for the plainest of these calls."""
    with _ways.barring(*request.param):
        yield


@pytest.mark.parametrize("rows", [1, 14, 60, 260, 1100])
@pytest.mark.parametrize(("n", "k"), [(4300, 4200), (8192, 2048), (16001, 1), (20480, 6000)])
def test_every_distribution_for_every_team(rows, n, k):
    scores = make_scores(len(DISTRIBUTIONS), n, torch.float32)
    check_repeated(scores, k, int32([n - 7 * row for row in range(len(scores))]), rows)


@pytest.mark.parametrize("rows", [1, 140])
@pytest.mark.parametrize("spacing", [0, 2**-22])
@pytest.mark.parametrize("finalists", [1, 17, MOST_FINALISTS, MOST_FINALISTS + 1, 3000])
def test_the_kth_is_first_last_or_amid_the_scores_of_its_bin(rows, spacing, finalists):
    n, better = 12000, 400
    generator = torch.Generator().manual_seed(0)
    scores = torch.rand(n, generator=generator)
    scores[:better] += 3
    scores[better : better + finalists] = 2 + spacing * torch.arange(finalists)
    scores = scores[None, torch.randperm(n, generator=generator)]
    for taken in (1, finalists // 2 + 1, finalists):
        check_repeated(scores, better + taken, int32([n]), rows)


@pytest.mark.sanitize
@pytest.mark.parametrize("skew", [0, 1, 3])
def test_rows_of_a_few_scores_in_a_wide_buffer(skew):
    lengths = int32([2, 3, 4, 5, 7, 8, 9, 255, 256, 257, 4096, 4097, 9000])
    check_all(make_scores(len(lengths), 9000 + skew, torch.float32).cuda()[:, skew:], 1, lengths)


@pytest.mark.sanitize
@pytest.mark.parametrize("page_size", [4, 16, 64, 4096])
@pytest.mark.parametrize("missing", [0, 1, 2])
@pytest.mark.parametrize("n", [16385, 16388])  # only rows on 16-byte boundaries are binned
def test_a_page_table_that_only_just_covers_the_row_or_does_not(page_size, missing, n):
    k = 900
    scores, lengths = make_scores(2, n, torch.float32, seed=5), int32([n, n - 1])
    scores[:, -3:] = 50
    table = make_pages(2, n // page_size + 1 - missing) // page_size
    got = vortex_topk.top_k_page_table_transform(
        scores.cuda(), table.cuda(), lengths.cuda(), k, page_size=page_size
    )
    assert_same(got, expected_slots(expected_positions(scores, k, lengths), table, page_size))


@pytest.mark.parametrize(("rows", "n"), [(2, 8000), (2, 100000), (40, 140000)])
def test_the_previous_kernel_may_write_the_lengths(rows, n):
    """Its launch overlaps with the next, which therefore finds the lengths of the last replay."""
    k, scores = 300, make_scores(rows, n, torch.float32)
    peaks, table = torch.zeros(rows, 2**20, device="cuda"), make_pages(rows, n // 64 + 1) // 64
    inputs, lengths = (scores.cuda(), table.cuda()), int32([[0]] * rows, "cuda")
    one_page, whole = torch.zeros_like(lengths), int32([2**20] * rows, "cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        # Each length is the position of its row's peak.
        vortex_topk.top_k_page_table_transform(
            peaks, one_page, whole, 1, page_size=2**20, out=lengths
        )
        got = vortex_topk.top_k_page_table_transform(*inputs, lengths[:, 0], k, page_size=64)
    for length in (n, 5000, 3000, 5000, k, n - 1, 0, n // 2, 3000, 4000, 4000, n):
        peaks.zero_()[:, length] = 1
        graph.replay()
        positions = expected_positions(scores, k, int32([length] * rows))
        assert_same(got, expected_slots(positions, table, 64))
