"""The one order, and inputs that have broken other top-k kernels."""

import pytest
import torch
import vortex_topk
from topk_cases import (
    DTYPES,
    UNTOUCHED,
    assert_same,
    check_all,
    check_select_pages,
    check_topk,
    expected_pages,
    expected_topk,
    int32,
    make_pages,
    make_scores,
)


def indices_of(values, k, dtype, device, **options):
    scores = torch.tensor(values, dtype=dtype, device=device)
    return vortex_topk.topk(scores, k, **options)[1].tolist()


def test_ascending_values_in_a_narrow_range_lose_no_winner(backend_device):
    scores = torch.linspace(1, 1.2, 5001, device=backend_device)[:-1]
    assert vortex_topk.topk(scores, 2048)[1].tolist() == list(range(4999, 2951, -1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_ties_go_to_the_earlier_position(backend_device, dtype):
    for _ in range(3):
        assert indices_of([1.5] * 4096, 30, dtype, backend_device) == list(range(30))
    assert indices_of([0.5] + [-torch.inf] * 4, 3, dtype, backend_device) == [0, 1, 2]
    assert indices_of([-0.0, 0.0, -0.0, 0.0], 3, dtype, backend_device) == [0, 1, 2]


@pytest.mark.parametrize("dtype", DTYPES)
def test_any_nan_ranks_above_infinity(backend_device, dtype):
    row = [torch.inf, -torch.nan, 1, torch.nan, torch.nan, -torch.nan]
    assert indices_of(row, 3, dtype, backend_device) == [1, 3, 4]
    assert indices_of(row, 5, dtype, backend_device) == [1, 3, 4, 5, 0]
    assert indices_of(row, 5, dtype, backend_device, sorted=False) == [0, 1, 3, 4, 5]


@pytest.mark.parametrize("dtype", DTYPES[:2])
@pytest.mark.parametrize("n", [4096, 65536])
def test_every_16_bit_pattern_takes_its_place(backend_device, dtype, n):
    patterns = torch.arange(-(2**15), 2**15, dtype=torch.int16)
    shuffled = patterns[torch.randperm(2**16, generator=torch.Generator().manual_seed(0))]
    for k in (n // 100, n // 2, n - 1):
        check_topk(shuffled.view(dtype).view(-1, n).to(backend_device), k)


def test_lengths_are_clamped_and_short_rows_padded(backend_device):
    scores = torch.tensor([[1.0, 3.0, 2.0]] * 4, device=backend_device)
    lengths = int32([-(2**31), 1, 2, 2**31 - 1], backend_device)
    values, indices = vortex_topk.topk(scores, 2, lengths=lengths)
    assert indices.tolist() == [[-1, -1], [0, -1], [1, 0], [1, 2]]
    assert values.tolist() == [[-torch.inf] * 2, [1, -torch.inf], [3, 1], [3, 2]]


def test_a_row_that_fits_is_copied_whole_with_each_page_once(backend_device):
    scores = torch.tensor([[9.0, 9, 1, 3, 2, 9, 9]] * 8, device=backend_device)
    pages = int32([list(range(10, 17))] * 8, backend_device)
    lengths = int32(range(8), backend_device)
    kept = vortex_topk.select_pages(scores, pages, lengths, 2, reserved_bos=2, reserved_eos=2)
    whole = [[*range(10, 10 + length), *[-1] * (6 - length)] for length in range(7)]
    assert kept.tolist() == [*whole, [10, 11, 13, 14, 15, 16]]


@pytest.mark.parametrize(("k", "bos", "eos"), [(50, 0, 0), (0, 2, 1), (3, 40, 0), (3, 0, 400)])
def test_k_and_the_reserved_pages_may_exceed_the_row(backend_device, k, bos, eos):
    scores = make_scores(3, 16, torch.bfloat16).to(backend_device)
    check_select_pages(scores, k, int32([16, 5, 0]), bos, eos)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "view",
    [
        lambda t: t[:2, :8],
        lambda t: t[1:, 1:],
        lambda t: t[::2, 3:-2],
        lambda t: t[:, ::2],
        lambda t: t.t(),
        lambda t: t[:1].expand(5, -1),
    ],
    ids=["prefix", "offset", "spaced", "stepped", "transposed", "expanded"],
)
def test_strides_count(backend_device, dtype, view):
    scores, pages = make_scores(12, 16, dtype), make_pages(12, 16)
    rows, n = view(scores).shape
    lengths = int32([n, 0] * rows, backend_device)[::2]
    check_topk(view(scores.to(backend_device)), 3)
    kept = vortex_topk.select_pages(
        view(scores.to(backend_device)), view(pages.to(backend_device)), lengths, 3, reserved_bos=1
    )
    assert_same(kept, expected_pages(view(scores), view(pages), [n] * rows, 3, 1))


def test_leading_dimensions_are_rows(backend_device):
    scores, lengths = make_scores(24, 50, torch.float16), int32(range(0, 48, 2))
    wanted = expected_topk(scores, 7, lengths)[1].view(2, 3, 4, 7)
    scores, lengths = scores.to(backend_device).view(2, 3, 4, 50), lengths.to(backend_device)
    assert_same(vortex_topk.topk(scores, 7, lengths=lengths)[1], wanted)
    lengths = lengths.view(2, 3, 4)
    assert_same(vortex_topk.topk(scores[:, 1:], 7, lengths=lengths[:, 1:])[1], wanted[:, 1:])


def test_out_is_returned_and_only_its_rows_are_written(backend_device):
    scores, pages, lengths = (
        make_scores(3, 40, torch.bfloat16),
        make_pages(3, 40),
        int32([40, 9, 2]),
    )
    wide = torch.full((3, 9), UNTOUCHED, dtype=torch.int32, device=backend_device)
    out, inputs = wide[:, 1:6], (t.to(backend_device) for t in (scores, pages, lengths))
    assert vortex_topk.select_pages(*inputs, 4, reserved_eos=1, out=out) is out
    wanted = expected_pages(scores, pages, lengths, 4, 0, 1)
    assert_same(wide, torch.nn.functional.pad(wanted, (1, 3), value=UNTOUCHED))


@pytest.mark.parametrize(("rows", "n", "k"), [(0, 5, 2), (3, 0, 0), (3, 5, 0), (3, 1, 1)])
def test_empty_shapes(backend_device, rows, n, k):
    scores, lengths = make_scores(rows, n, torch.float32).to(backend_device), int32([n] * rows)
    check_topk(scores, k)
    check_select_pages(scores, k, lengths, 1, 1)
    if rows:
        check_all(scores, k, lengths)


@pytest.mark.gpu
@pytest.mark.parametrize(("rows", "n"), [(2**17 + 3, 2**14), (2**14 + 3, 2**17), (3, 2**30 + 8)])
def test_more_than_2_to_the_31_scores_in_one_call(rows, n):
    if torch.cuda.mem_get_info()[0] < 12 * 2**30 or vortex_topk.backend("cuda") == "torch":
        pytest.skip("needs the CUDA kernel and 12 GB of free GPU memory")
    scores = torch.zeros(rows, n, dtype=torch.bfloat16, device="cuda")
    late = n - 1 - torch.arange(rows, device="cuda") % 1000
    scores.scatter_(1, late[:, None], 1.0)
    wanted = torch.stack([late, torch.zeros_like(late), torch.ones_like(late)], dim=1)
    assert_same(vortex_topk.topk(scores, 3)[1], wanted)
    del scores
    torch.cuda.empty_cache()
