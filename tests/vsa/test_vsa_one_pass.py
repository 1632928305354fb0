"""Hopper's backward pass in one kernel: its results, and which heads it leaves to the other two."""

import math
from dataclasses import replace
from functools import partial

import pytest
import torch
import vsa_kernel
from vsa_cases import (
    RAGGED,
    assert_identical,
    assert_matches,
    compiled,
    differentiate,
    expect_sparse,
    expect_video,
    make_case,
    run_sparse,
    run_video,
)
from vsa_kernel import _one_pass as one_pass
from vsa_kernel import _reference as reference

pytestmark = pytest.mark.gpu

BLOCKS = 40  # lists must be this long for the one kernel to be chosen
HALF = torch.float16


@pytest.fixture
def left_over(monkeypatch):
    """Gives whether the two kernels took each head of the last backward pass but the spare."""
    if (backend := vsa_kernel.backend("cuda")) != "wgmma":
        pytest.skip(f"the backward pass in one kernel NOT RUN: the {backend} backend has none")
    made, scratch_for = [], one_pass.scratch_for
    monkeypatch.setattr(one_pass, "scratch_for", lambda x: made.append(scratch_for(x)) or made[-1])
    return lambda: made[-1][:2, :-1].any(0).tolist()


@pytest.fixture
def make(left_over, monkeypatch):
    """Small cases whose pairs of keys share most of their queries."""
    monkeypatch.setattr(one_pass, "SHORTEST_LIST", 0)
    monkeypatch.setattr(one_pass, "FEWEST_KEY_TILES", 0)
    monkeypatch.setattr(one_pass, "FEWEST_HEADS", 2)

    def make(k_sizes=(64,) * BLOCKS, q_sizes=(64,) * BLOCKS, **options):
        defaults = {"heads": 3, "dim": 128, "density": 0.95}
        return make_case("cuda", k_sizes, q_sizes, **defaults | options)

    return make


def in_two_kernels(monkeypatch, run, *arguments):
    with monkeypatch.context() as patch:
        patch.setattr(one_pass, "SHORTEST_LIST", math.inf)
        return run(*arguments)


def with_every_block(case):
    return replace(case, block_map=torch.ones_like(case.block_map))


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [torch.bfloat16, HALF])
def test_ragged_keys_and_more_of_them_than_queries(make, left_over, dtype):
    case = make([*RAGGED, 0, *[64] * 33], batch=2, heads=2, dtype=dtype)
    case.block_map[:, :, 5] = False
    case.block_map[..., 12:14] = False
    assert_matches(run_sparse(case), expect_sparse(case))
    assert left_over() == [False] * 3


@pytest.mark.sanitize
@pytest.mark.parametrize("volume", [64, 128, 256])
def test_a_layer_with_ragged_queries(make, left_over, volume):
    q_sizes = [size * volume // 64 for size in RAGGED] * (256 // volume)
    case = with_every_block(make([volume - 7] * len(q_sizes), q_sizes, volume=volume))
    assert_matches(run_video(case, len(q_sizes)), expect_video(case))
    assert not any(left_over())


def with_twins(case, strides):
    """In each head, keys are selected at random, but alike where its stride would pair them."""
    keys = torch.arange(len(case.k_sizes), device="cuda")
    for selected, stride in zip(case.block_map[0], strides, strict=False):
        in_whole_runs = keys < len(keys) // (2 * stride) * 2 * stride
        twins = torch.where(in_whole_runs, keys - keys // stride % 2 * stride, keys - keys % 2)
        selected.copy_(selected[:, twins])
    return case


@pytest.mark.sanitize
@pytest.mark.parametrize("blocks", [60, 61])
def test_each_head_pairs_its_keys_at_its_own_stride(make, left_over, blocks):
    """Neighbours share too little for the one kernel, as the head without twins shows."""
    sizes = ([64, 64, 40] * 21)[:blocks]
    case = with_twins(make(sizes, sizes, heads=7, density=0.4), [1, 2, 7, 13, 30])
    assert_matches(run_sparse(case), expect_sparse(case))
    assert left_over() == [False] * 5 + [True]


@pytest.mark.parametrize("heads", [5, 6, 9])
def test_heads_of_both_forms_run_side_by_side_without_harm(make, left_over, monkeypatch, heads):
    sizes = [64] * 400
    case = with_twins(make(sizes, sizes, heads=heads, density=0.15), [20] * heads)
    case.block_map[0, 1::3] = torch.rand_like(case.block_map[0, 1::3], dtype=torch.float32) < 0.15
    actual = run_sparse(case)
    assert left_over() == [head % 3 == 1 for head in range(heads - 1)]
    assert_identical(run_sparse(case), actual)
    for name, expected in in_two_kernels(monkeypatch, run_sparse, case).items():
        assert reference.relative_error(actual[name], expected) < 1e-3, name


@pytest.mark.parametrize("batch", [1, 2])
def test_gradients_with_the_heads_inside_lend_their_rows(make, left_over, batch):
    case = make(batch=batch, heads=5)
    expected = run_sparse(case)
    for names in ("q", "kv", "qkv"):
        actual = run_sparse(
            case.changed(lambda x: x.transpose(1, 2).contiguous().transpose(1, 2), names)
        )
        assert all(actual[f"grad_{name}"].stride(1) == 128 for name in names)
        assert not any(left_over())
        assert_identical(actual, expected)


def test_with_fewer_keys_than_queries_there_is_nothing_to_borrow(make):
    case = make([64] * (BLOCKS - 1))
    assert_matches(run_sparse(case), expect_sparse(case))


def test_it_is_as_accurate_as_the_two_kernels(make, left_over, monkeypatch):
    """Also where rows' gradients differ in size, a few values are loud, and keys have a bias."""
    case = make()
    case.grad_out.mul_(2.0 ** torch.randint(-40, 0, (BLOCKS * 64, 1), device="cuda"))
    case.v[:, :, ::500] *= 10
    case.k[..., 3] += 10
    ours, expected = run_sparse(case), expect_sparse(case)
    assert not any(left_over())
    theirs = in_two_kernels(monkeypatch, run_sparse, case)
    row_sizes = case.grad_out.double().norm(dim=-1, keepdim=True)
    for name, unit in (("grad_q", row_sizes), ("grad_k", 1), ("grad_v", 1)):
        error, limit = (
            reference.relative_error(x[name] / unit, expected[name] / unit) for x in (ours, theirs)
        )
        assert error < 1.05 * limit, name


def test_the_same_bits_on_every_run_and_whatever_the_padding(make, left_over):
    case = make([64, 40] * 150, RAGGED * 12, heads=4)
    first = run_video(case, 300)
    assert not any(left_over())
    for names, sizes in ((("q", "gate", "grad_out"), case.q_sizes), ("kv", case.k_sizes)):
        padding = ~reference.valid_tokens(sizes, 64).unsqueeze(-1)
        case = case.changed(partial(torch.masked_fill, mask=padding, value=3e38), names)
        assert_identical(run_video(case, 300), first)


@pytest.mark.parametrize("volume", [64, 128, 256])
def test_the_longest_sequences_that_it_takes(make, left_over, monkeypatch, volume):
    sizes = [volume] * (one_pass.MOST_QUERIES // volume)
    case = make(sizes, sizes, heads=2, volume=volume)
    case.block_map[:, :, 40:-40] = False
    run = partial(run_sparse, case, partial(vsa_kernel.block_sparse_attn, block_size=volume))
    actual = run()
    assert left_over() == [False]
    assert_matches(actual, in_two_kernels(monkeypatch, run))


@pytest.mark.parametrize(("blocks", "is_left"), [(768, False), (769, True)])
def test_pairs_must_share_more_once_the_sums_outgrow_the_cache(make, left_over, blocks, is_left):
    run_sparse(make([64] * blocks, [64] * blocks, heads=2, density=0.7))
    assert left_over() == [is_left]


def test_rows_without_a_gradient_do_not_count_as_imprecise(make, left_over):
    case = make()
    case.grad_out[:, ::2, 100:] = case.grad_out[:, 1, 30:] = 0
    actual = run_sparse(case)
    assert_matches(actual, expect_sparse(case))
    assert not actual["grad_q"][:, :, 100:].any()
    assert not any(left_over())


def unrelated_selections(case):
    case.block_map[0, 1] = torch.rand_like(case.block_map[0, 1], dtype=torch.float32) < 0.2


def a_loud_value_that_nobody_selects(case):
    case.block_map[0, 1, :, 0] = False
    case.v[0, 1, 0] *= 1e6


def large_logits(case):
    case.q[0, 1, 7] *= 1000


def a_tiny_gradient(case):
    case.grad_out[0, 1] *= 1e-25


def a_huge_gradient(case):
    case.grad_out[0, 1] *= 1e20


def values_of_zero(case):
    case.v[0, 1] = 0


def an_infinite_gradient(case):
    case.grad_out[0, 1, 0, 0] = torch.inf


def a_query_that_is_not_a_number(case):
    case.q[0, 1, 0, 0] = torch.nan


def scores_gradients_past_fp16(case):
    case.q[0, 1] /= 1024
    case.k[0, 1] /= 1024
    case.v[0, 1] *= 8192
    case.grad_out[0, 1] *= 8192


@pytest.mark.parametrize(
    ("spoil", "dtype"),
    [
        (unrelated_selections, torch.bfloat16),
        (a_loud_value_that_nobody_selects, torch.bfloat16),
        (large_logits, torch.bfloat16),
        (a_tiny_gradient, torch.bfloat16),
        (a_huge_gradient, torch.bfloat16),
        (values_of_zero, torch.bfloat16),
        (an_infinite_gradient, HALF),
        (a_query_that_is_not_a_number, torch.bfloat16),
        (scores_gradients_past_fp16, HALF),
    ],
)
def test_an_unsuitable_head_goes_to_the_two_kernels(make, left_over, monkeypatch, spoil, dtype):
    case = make(heads=5, dtype=dtype)
    clean = run_sparse(case)
    spoil(case)
    actual = run_sparse(case)
    assert left_over() == [False, True, False, False]
    expected, others = in_two_kernels(monkeypatch, run_sparse, case), [0, 2, 3, 4]
    for name, result in actual.items():
        assert torch.equal(result[:, others], clean[name][:, others]), name
        torch.testing.assert_close(
            result[:, 1], expected[name][:, 1], rtol=0, atol=0, equal_nan=True
        )


@pytest.mark.parametrize("batch", [1, 2])
def test_raster_order_lends_its_copies_and_not_the_inputs(make, left_over, monkeypatch, batch):
    grid = (13, 16, 30)
    metadata = vsa_kernel.build_vsa_metadata(grid, device="cuda")
    tensors = torch.randn(5, batch, math.prod(grid), 5, 128, device="cuda").bfloat16()
    inputs = dict(zip(("q", "k", "v", "gate", "grad_out"), tensors, strict=True))
    inputs["grad_out"][0, :, 1] *= 1e20  # this head is left over after the spare has gone
    before = tensors.clone()

    def layer(q, k, v, gate):
        return vsa_kernel.video_sparse_attn_raster(q, k, v, metadata, 125, gate)

    run = partial(differentiate, layer, **inputs)
    actual = run()
    assert left_over() == [head == 1 for head in range(5 * batch - 1)]
    assert torch.equal(tensors, before)
    expected = in_two_kernels(monkeypatch, run)
    for head in range(5):
        assert_matches(*({n: x[:, :, head] for n, x in r.items()} for r in (actual, expected)))


def test_a_graph_replays_on_new_inputs(make, left_over):
    """Capture also proves that the second stream is joined."""
    static, fresh = make(heads=5), make(heads=5, seed=1)
    expected = run_sparse(fresh)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        actual = run_sparse(static)
    for name in ("q", "k", "v", "grad_out", "block_map"):
        getattr(static, name).copy_(getattr(fresh, name))
    for _ in range(2):
        graph.replay()
        assert_identical(actual, expected)
        assert not any(left_over())


def test_under_torch_compile(make, left_over):
    case = make()
    actual = run_sparse(case, compiled(vsa_kernel.block_sparse_attn, case.q.device))
    assert not any(left_over())
    assert_identical(actual, run_sparse(case))


def test_a_wan_sized_layer_takes_it_in_the_memory_of_its_gradients(left_over, monkeypatch):
    case = make_case("cuda", [128] * 260, heads=12, dim=128, volume=128, density=0.2)
    leaves = [x.requires_grad_() for x in (case.q, case.k, case.v)]
    out, _ = vsa_kernel.block_sparse_attn(*leaves, case.block_map, case.k_sizes, block_size=128)
    run = partial(torch.autograd.grad, out, leaves, case.grad_out, retain_graph=True)
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    actual = run()
    assert torch.cuda.max_memory_allocated() - before < 1.03 * 3 * out.nbytes
    assert not any(left_over())
    assert all(map(torch.equal, run(), actual))
    for ours, theirs in zip(actual, in_two_kernels(monkeypatch, run), strict=True):
        assert reference.relative_error(ours, theirs) < 1e-3
