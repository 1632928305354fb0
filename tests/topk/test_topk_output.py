"""Vortex's packed call."""

import pytest
import torch
import vortex_topk
from topk_cases import (
    DTYPES,
    UNTOUCHED,
    assert_same,
    check_topk_output,
    expected_output,
    int32,
    make_pages,
    make_scores,
)

NAN = torch.nan
WRITTEN = [UNTOUCHED, 103, 102, UNTOUCHED] + [UNTOUCHED] * 6


def small_call(device):
    """Row 0 has three candidates and garbage reserved scores. Row 1 has only two candidates."""
    x = torch.tensor([NAN, 1, 2, 3, NAN, 0, 5, 6, 0, 99], device=device).view(-1, 1, 1)
    offsets, out_offsets = int32([0, 5, 9, -5], device), int32([0, 4, 8, -5], device)
    return x, offsets, out_offsets, int32(range(100, 112), device), int32([UNTOUCHED] * 10, device)


@pytest.mark.parametrize(
    ("sizes", "named"),
    [
        ((2, 2, 1, 1, 5), {}),
        ((2, 1, 1, 5), {}),
        ((2, 2), {"reserved_bos": 1, "reserved_eos": 1, "max_num_pages": 5}),
        ((2, 1), {"reserved_eos": 1, "max_num_pages": 5}),
        ((), {"max_num_pages": 5, "eff_batch_size": 2, "reserved_bos": 1, "reserved_eos": 1}),
    ],
)
def test_ten_and_nine_arguments_by_position_or_name(backend_device, sizes, named):
    tensors = small_call(backend_device)
    assert vortex_topk.topk_output(*tensors, *sizes, **named) is None
    assert tensors[-1].tolist() == WRITTEN


@pytest.mark.parametrize("dtype", DTYPES)
def test_without_topk_val_each_row_has_its_own_k(backend_device, dtype):
    scores = make_scores(6, 7000, dtype).to(backend_device)
    lengths = int32([7000, 300, 7000, 40, 6001, 33])
    check_topk_output(scores, [5, 0, 5000, 37, 700, 1], lengths, bos=2, eos=1)


@pytest.mark.parametrize("hint", [-1, 0, 1, 100, 5000, 2**40])
@pytest.mark.parametrize("k", [20, 300])
def test_max_num_pages_is_only_a_hint(backend_device, hint, k):
    scores = make_scores(11, 6000, torch.bfloat16).to(backend_device)
    check_topk_output(scores, k, int32([6000, 90] * 5 + [4999]), bos=1, eos=1, hint=hint)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("hint", [3000, 40000, 10**6])
@pytest.mark.parametrize("k", [50, 2500, [9000, 3, 20000, 0, 1500]])
def test_long_rows_may_outgrow_their_hint_too(device, dtype, hint, k):
    scores = make_scores(5, 90000, dtype).to(device)
    check_topk_output(scores, k, int32([90000, 39000, 39999, 7, 2800]), bos=1, eos=1, hint=hint)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("offsets", "out_offsets", "ks"),
    [
        ([0, 100, 201], [0, 8, 16], [6, None]),
        ([-1, 100, 200], [0, 8, 16], [None, 6]),
        ([150, 100, 200], [0, 8, 16], [None, 6]),
        ([-(2**31), 2**31 - 1, -(2**31)], [0, 8, 16], [None, None]),
        ([0, 100, 200], [-3, 8, 16], [None, 6]),
        ([0, 100, 200], [0, 10, 18], [6, None]),
        ([0, 100, 200], [2**31 - 1, 8, 16], [None, 6]),
    ],
)
def test_a_row_with_a_wrong_offset_is_left_alone(device, offsets, out_offsets, ks):
    x, pages = make_scores(1, 200, torch.bfloat16)[0], make_pages(200)
    guarded = int32([UNTOUCHED] * 48, device)
    inputs = (t.to(device) for t in (x, int32(offsets), int32(out_offsets), pages))
    vortex_topk.topk_output(*inputs, guarded[16:32], 2, 6, 1, 1, 100)
    wanted = expected_output(x, offsets, out_offsets, pages, 16, ks, 1, 1)
    assert_same(guarded, torch.nn.functional.pad(wanted, (16, 16), value=UNTOUCHED))


@pytest.mark.parametrize("sizes", [(4, 6, 1, 1, 100), (4, 1, 1, 100)])
def test_swapped_third_and_fourth_arguments_write_nothing(backend_device, sizes):
    x, steps = make_scores(1, 400, torch.bfloat16)[0], int32(range(5))
    out = int32([UNTOUCHED] * 32, backend_device)
    inputs = (t.to(backend_device) for t in (x, steps * 100, int32(range(400)), steps * 8))
    vortex_topk.topk_output(*inputs, out, *sizes)
    assert out.tolist() == [UNTOUCHED] * 32


@pytest.mark.parametrize("hint", [8, 500])
def test_rows_that_share_an_output_span_write_only_there(backend_device, hint):
    x, pages = make_scores(1, 4000, torch.float32)[0], make_pages(4000)
    out = int32([UNTOUCHED] * 300, backend_device)
    inputs = x, int32(range(0, 4001, 500)), int32([100] * 9), pages
    vortex_topk.topk_output(*(t.to(backend_device) for t in inputs), out, 8, 100, 0, 0, hint)
    assert (out == UNTOUCHED).tolist() == [True] * 100 + [False] * 100 + [True] * 100
