"""`precision="8bit"`: its accuracy on Hopper, and what happens elsewhere."""

import subprocess
import sys
import warnings
from dataclasses import replace
from functools import partial

import pytest
import torch
import vsa_kernel
from vsa_cases import RAGGED, as_indices, compiled, make_case, row_errors, with_winners
from vsa_kernel._backends.cuda import MMA
from vsa_kernel._backends.protocol import Layer
from vsa_kernel._dispatch import _warn_of_16_bits, backend_for
from vsa_kernel._dropin import calls
from vsa_kernel._dropin.varlen import block_sparse_attn_varlen
from vsa_kernel._verify import reference

TOLERANCE = 5e-2  # the contract's
NO_KERNEL = "ignore:vsa_kernel has no 8-bit kernel"


@pytest.fixture(params=[pytest.param("cuda", marks=pytest.mark.gpu)])
def make(request):
    """`make_case`, where the 8-bit kernel runs."""
    if (backend := vsa_kernel.backend(request.param)) != "wgmma":
        pytest.skip(f"8-bit kernel NOT RUN: the {backend} backend has none")
    return partial(make_case, request.param, dim=128)


def sparse(case, precision="8bit", function=vsa_kernel.block_sparse_attn):
    tokens = case.q, case.k, case.v
    return function(
        *tokens, case.block_map, case.k_sizes, block_size=case.volume, precision=precision
    )


def video(case, topk=3, precision="8bit", function=vsa_kernel.video_sparse_attn):
    rest = case.k_sizes, case.q_sizes, topk, case.volume, case.gate
    return function(case.q, case.k, case.v, *rest, precision=precision)


def exact(case):
    tokens = case.q, case.k, case.v
    return reference.block_sparse_attn(*tokens, case.block_map, case.k_sizes, case.volume)


def assert_close(actual, expected):
    assert reference.relative_error(actual, expected) < TOLERANCE


def assert_sparse_matches(case):
    (out, lse), (expected, expected_lse) = sparse(case), exact(case)
    assert_close(out, expected)
    torch.testing.assert_close(lse, expected_lse, rtol=0, atol=TOLERANCE)


def every_call(case, precision):
    """The five attention calls, each as a function of q, k and v in [B, H, S, D]."""
    metadata = vsa_kernel.build_vsa_metadata((4, 4, case.q.shape[2] // 16), device=case.q.device)
    sizes, lists = (case.k_sizes, case.q_sizes), as_indices(case.block_map)

    def swapped(function, *rest):
        return lambda *qkv: function(*(x.transpose(1, 2) for x in qkv), *rest, precision=precision)

    def plain(function, *rest):
        return lambda *qkv: function(*qkv, *rest, precision=precision)

    return [
        plain(vsa_kernel.video_sparse_attn, *sizes, 3),
        swapped(vsa_kernel.video_sparse_attn_bshd, *sizes, 3),
        swapped(vsa_kernel.video_sparse_attn_raster, metadata, 3),
        plain(vsa_kernel.block_sparse_attn, case.block_map, case.k_sizes),
        plain(vsa_kernel.block_sparse_attn_from_indices, *lists, case.k_sizes),
    ]


def outputs(case, precision):
    results = [call(case.q, case.k, case.v) for call in every_call(case, precision)]
    return [result[0] if isinstance(result, tuple) else result for result in results]


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_sparse_call_matches_the_reference(make, dtype):
    assert_sparse_matches(make(RAGGED * 3, [64] * 3, batch=2, heads=3, dtype=dtype))


@pytest.mark.sanitize
@pytest.mark.parametrize("volume", [64, 128, 256])
def test_the_fine_branch_of_a_layer_matches_the_reference(make, volume):
    sizes = [min(size * volume // 64 + 1, volume) for size in RAGGED]
    case = with_winners(make(sizes, sizes[:5], heads=1, volume=volume), 3)
    layer = partial(reference.video_sparse_attn, case.q, case.k, case.v, case.k_sizes, case.q_sizes)
    assert_close(video(case), layer(case.block_map, volume, case.gate))
    case = replace(case, gate=torch.zeros_like(case.gate))
    assert_close(video(case), layer(case.block_map, volume, case.gate))


def test_all_five_calls_take_it(make):
    case = make()
    for rough, fine in zip(outputs(case, "8bit"), outputs(case, "16bit"), strict=True):
        assert 5e-3 < reference.relative_error(rough, fine) < TOLERANCE


@pytest.mark.sanitize
def test_the_raster_call_gives_the_bits_of_the_tiled_one(make):
    metadata = vsa_kernel.build_vsa_metadata((5, 7, 9))
    sizes = metadata["variable_block_sizes"]
    torch.manual_seed(0)
    q, k, v, gate = torch.randn(2, 315, 12, 128, device="cuda").bfloat16().chunk(4, 2)
    raster = vsa_kernel.video_sparse_attn_raster(q, k, v, metadata, 5, gate, precision="8bit")
    q, k, v, gate = (vsa_kernel.tile(x, metadata) for x in (q, k, v, gate))
    tiled = vsa_kernel.video_sparse_attn_bshd(q, k, v, sizes, sizes, 5, 64, gate, precision="8bit")
    assert torch.equal(raster, vsa_kernel.untile(tiled, metadata))


def test_the_selection_and_the_coarse_branch_are_those_of_16_bits(make):
    case = make([64, 40] * 20)
    layer = Layer(case.q, case.k, case.v, case.q_sizes, case.k_sizes, None, 9, 64)
    rough, fine = (backend_for(case.q, in_8_bits=bits).summarise(layer) for bits in (True, False))
    assert all(map(torch.equal, rough[0], fine[0]))
    assert torch.equal(rough[1].selection, fine[1].selection)


@pytest.mark.parametrize("deviation", [0, 1, 3, 6])
def test_flat_and_sharp_rows(make, deviation):
    case = make([64] * 40, [64] * 4).changed(lambda q: q * deviation, ["q"])
    assert_close(sparse(case)[0], exact(case)[0])


def test_a_large_bias_in_some_key_channels(make):
    case = make(RAGGED * 3, [64] * 4, dtype=torch.float16)
    case.k[..., [3, 70, 127]] += torch.tensor([200, -90, 40], device="cuda")
    assert_sparse_matches(case)


def test_a_loud_value_channel_spares_the_others(make):
    case = make(RAGGED * 3, [64] * 4)
    case.v[..., 37] *= 500
    case.v[..., 38] /= 500
    out, expected = sparse(case)[0], exact(case)[0]
    for channels in (slice(37), 37, 38, slice(39, None)):
        assert_close(out[..., channels], expected[..., channels])


@pytest.mark.sanitize
def test_values_far_above_the_sampled_ones_are_not_clipped(make):
    """Each head has one loud token, and most of these cannot be in the sample."""
    case = make([64] * 32, [64], heads=8, density=1)
    for head in range(8):
        case.v[0, head, 1000 + head, 37] = 3e4
    out, expected = sparse(case)[0], exact(case)[0]
    for head in range(8):
        assert_close(out[0, head, :, 37], expected[0, head, :, 37])
    assert_close(out[..., :37], expected[..., :37])


def test_a_loud_token_spares_the_others(make):
    case = make([64] * 20, [64] * 4)
    case.block_map[..., 0] = False
    case.k[:, :, 5] *= 100
    case.v[:, :, 5] *= 100
    case.q[:, :, 0] *= 100
    assert_close(sparse(case)[0][:, :, 1:], exact(case)[0][:, :, 1:])


def banded(make, volume=64):
    """16,384 tokens. Each takes those within about 1,280 of it."""
    case = make([volume] * (16384 // volume), heads=1, volume=volume)
    place = torch.arange(len(case.k_sizes), device="cuda") * volume
    case.block_map[:] = (place[:, None] - place).abs() <= 1280
    return case


def assert_rows_are_close(case):
    errors = row_errors(sparse(case)[0], exact(case)[0])
    print(f"median {errors.median():.2%}, worst {errors.max():.2%}")
    assert errors.median() < TOLERANCE
    assert errors.max() < 4 * TOLERANCE


@pytest.mark.parametrize("factor", [1, 30, 100, 1 / 100])
def test_a_loud_channel_of_the_keys_or_the_queries(make, factor):
    case = banded(make)
    case.k[..., 7] *= factor
    case.q[..., 7] /= factor
    assert_rows_are_close(case)


@pytest.mark.parametrize("bias", [30, 300])
def test_a_bias_in_a_channel_of_the_queries(make, bias):
    case = banded(make)
    case.q[..., 7] += bias
    case.k[..., 7] = 0
    assert_rows_are_close(case)


@pytest.mark.parametrize("volume", [64, 128])
@pytest.mark.parametrize("token", [0, 32, 5000, 16383])
def test_a_loud_value_token_in_or_out_of_the_sample(make, token, volume):
    case = banded(make, volume)
    case.v[:, :, token] *= 1e5
    assert_rows_are_close(case)


def test_a_loud_value_token_for_more_tiles_than_thread_blocks_look_at_once(make):
    case = make([64] * 16, [64] * 300, heads=8, density=1)
    case.v[:, :, 71] *= 1e5
    assert_rows_are_close(case)


def test_many_loud_value_tokens(make):
    """Too many to correct one by one, and too few for the sample to notice."""
    case = banded(make)
    case.v[:, :, 1::128] *= 2000
    assert_rows_are_close(case)


def test_a_loud_value_token_in_raster_order(make):
    metadata = vsa_kernel.build_vsa_metadata((5, 14, 18))
    q, k, v = torch.randn(3, 2, 1260, 2, 128, device="cuda").bfloat16()
    v[1, 777, 1] *= 1e5
    call = partial(vsa_kernel.video_sparse_attn_raster, q, k, v, metadata, 20, torch.zeros_like(q))
    errors = row_errors(call(precision="8bit"), call())
    assert errors.median() < TOLERANCE
    assert errors.max() < 4 * TOLERANCE


def test_long_rows_lose_nothing_to_the_tensor_cores_short_sums(make):
    """Values with a mean make the sums grow. The list also spans several windows."""
    case = make([64, 64, 23] * 800, [64], heads=1, density=0.9).changed(lambda v: v + 3, ["v"])
    (out, lse), (expected, expected_lse) = sparse(case), exact(case)
    assert reference.relative_error(out, expected) < 1e-2
    torch.testing.assert_close(lse, expected_lse, rtol=0, atol=1e-2)


def test_a_sink_does_not_silence_a_long_faint_tail(make):
    case = make([64] * 512, [64], heads=1, density=1)
    case.q.zero_()[..., 0] = 128**0.5
    case.k.zero_()[:, :, 0, 0] = 13.5  # the other keys then have 4% of the weight together
    case.v.fill_(10)[:, :, 0] = 0
    assert_close(sparse(case)[0], exact(case)[0])


@pytest.mark.parametrize("slope", [1, -1])
def test_scores_that_rise_or_fall_along_the_row(make, slope):
    case = make([64] * 32, [64], density=1)
    case.q[..., 0] = 8 * slope
    case.k[..., 0] = torch.arange(2048, device="cuda") // 256 * 24
    case.k[..., 1:] = 0
    assert_close(sparse(case)[0], exact(case)[0])


@pytest.mark.parametrize("size", [1e2, 1e4, 1e12])
def test_huge_logits_pick_their_winner(make, size):
    case = make([64] * 6, density=1)
    case = replace(case, q=case.k.roll(7, 2) * size, k=case.k * size)
    out, lse = sparse(case)
    assert_close(out, case.v.roll(7, 2))
    torch.testing.assert_close(lse, exact(case)[1], rtol=1e-2, atol=0)


@pytest.mark.sanitize
@pytest.mark.parametrize("held", [1e30, torch.nan, torch.inf])
def test_padding_changes_no_bit_and_gets_zeros(make, held):
    case = make([64, 0, 17, 40, 0, 1, 64], [64, 0, 9])

    def with_junk(x, sizes):
        return x.where(reference.valid_tokens(sizes, 64)[:, None], held)

    junk = case.changed(partial(with_junk, sizes=case.k_sizes), ["k", "v"])
    assert all(map(torch.equal, sparse(junk), sparse(case)))
    out = video(junk.changed(partial(with_junk, sizes=case.q_sizes), ["q", "gate"]))
    assert torch.equal(out, video(case))
    assert not out[:, :, ~reference.valid_tokens(case.q_sizes, 64)].any()


@pytest.mark.sanitize
def test_rows_without_keys_give_zero_and_minus_infinity(make):
    case = make([64, 0, 30], [64] * 3)
    case.block_map[:] = torch.tensor([[0, 0, 0], [0, 1, 0], [1, 1, 1]])
    assert_sparse_matches(case)
    assert not sparse(case)[0][:, :, :128].any()
    out, lse = sparse(case.changed(torch.zeros_like, ["k_sizes"]))
    assert not out.any()
    assert lse.isneginf().all()


@pytest.mark.parametrize("name", ["q", "k", "v"])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_an_input_that_is_not_finite_shows_in_the_output(make, name, value):
    case = make([64] * 3, density=1)
    getattr(case, name)[0, 0, 5, 9] = value
    out = sparse(case)[0]
    assert not out[0, 0, 5].isfinite().all()
    assert out[0, 1].isfinite().all()


@pytest.mark.sanitize
@pytest.mark.parametrize("blocks", [24, 1100])
def test_neighbours_that_share_most_of_their_keys(make, blocks):
    """Past 1024 blocks a list has a second window, which the two enter after unequal steps."""
    case = make([64] * blocks, [64] * 5, heads=1, density=0.9)
    case.block_map[:, :, 0, 12:1000] = False
    case.block_map[:, :, 2, :1024] = False
    assert_sparse_matches(case)


def test_a_wan_sized_call_is_right_and_repeats_every_bit(make):
    sizes = vsa_kernel.build_vsa_metadata((21, 30, 52))["variable_block_sizes"].tolist()
    case = make(sizes, heads=4, density=0.2)
    out, lse = sparse(case)
    last = replace(case, q=case.q[:, :, -128:], block_map=case.block_map[:, :, -2:])
    assert_close(out[:, :, -128:], exact(last)[0])
    assert_close(out, sparse(case, "16bit")[0])
    torch.use_deterministic_algorithms(True)  # which also fills the scratch with junk
    try:
        assert all(all(map(torch.equal, sparse(case), (out, lse))) for _ in range(5))
    finally:
        torch.use_deterministic_algorithms(False)


def test_a_graph_replays_on_new_inputs(make):
    static, fresh = make(), make([9, 64, 33] * 3, seed=1)
    expected = video(fresh), *sparse(fresh)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        actual = video(static), *sparse(static)
    for name, value in vars(fresh).items():
        if torch.is_tensor(value):
            getattr(static, name).copy_(value)
    graph.replay()
    assert all(map(torch.equal, actual, expected))


@pytest.mark.filterwarnings(NO_KERNEL)
def test_it_compiles(device):
    case = make_case(device, dim=128)
    layer = compiled(vsa_kernel.video_sparse_attn, device)
    assert torch.equal(video(case, function=layer), video(case))
    call = compiled(vsa_kernel.block_sparse_attn, device)
    assert torch.equal(sparse(case, function=call)[0], sparse(case)[0])


def test_without_a_kernel_it_warns_once_and_uses_16_bits(device, monkeypatch):
    monkeypatch.setenv("VSA_KERNEL_BACKEND", "torch")
    _warn_of_16_bits.cache_clear()
    case = make_case(device)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = outputs(case, "8bit")
    (warning,) = [each for each in caught if "8-bit" in str(each.message)]
    assert "the torch backend" in str(warning.message)
    torch.testing.assert_close(results, outputs(case, "16bit"))


def test_narrow_heads_use_16_bits(make):
    _warn_of_16_bits.cache_clear()
    case = make(dim=64)
    with pytest.warns(RuntimeWarning, match="no 8-bit kernel for a head dimension of 64"):
        results = outputs(case, "8bit")
    assert all(map(torch.equal, results, outputs(case, "16bit")))


@pytest.mark.filterwarnings(NO_KERNEL)
@pytest.mark.parametrize("name", ["q", "k", "v"])
def test_a_gradient_is_refused(device, name):
    case = make_case(device).changed(torch.Tensor.requires_grad_, [name])
    for call in every_call(case, "8bit"):
        with pytest.raises(ValueError, match=r"no backward pass.*no_grad"):
            call(case.q, case.k, case.v)
    with torch.no_grad():
        assert not any(out.requires_grad for out in outputs(case, "8bit"))


def test_a_gate_that_needs_a_gradient_is_refused(device):
    with pytest.raises(ValueError, match="no backward pass"):
        video(make_case(device).changed(torch.Tensor.requires_grad_, ["gate"]))


@pytest.mark.parametrize("precision", ["fp8", 8, None])
def test_another_precision_is_refused(device, precision):
    case = make_case(device)
    for call in every_call(case, precision):
        with pytest.raises(ValueError, match="must be '16bit' or '8bit'"):
            call(case.q, case.k, case.v)


def test_the_variable_reaches_every_framework_call_that_needs_no_gradient(make, monkeypatch):
    case = make([64] * 4)
    sizes, (indices, counts) = case.k_sizes, as_indices(case.block_map)
    ends, halves = torch.tensor([0, 256]), (case.block_map[..., :2, :2], 2 * sizes[:2])

    def results(q, k=case.k, v=case.v):
        bshd = [x.transpose(1, 2) for x in (q, k, v)]
        packed = [x[0] for x in bshd]
        return [
            calls.video_sparse_attn(q, k, v, sizes, sizes, 2),
            calls.video_sparse_attn_bshd(*bshd, sizes, sizes, 2),
            calls.video_sparse_self_attn(q, k, v, sizes, 2),
            calls.block_sparse_attn(q, k, v, case.block_map, sizes)[0],
            calls.block_sparse_attn_from_indices(q, k, v, indices, counts, sizes)[0],
            calls.block_sparse_attn_128_bshd(*bshd, *halves)[0],
            block_sparse_attn_varlen(*packed, ends, ends, [indices], [counts], [sizes]),
        ]

    plain = results(case.q)
    monkeypatch.setenv("VSA_KERNEL_PRECISION", " 8Bit ")
    for rough, fine in zip(results(case.q), plain, strict=True):
        assert 5e-3 < reference.relative_error(rough, fine) < TOLERANCE
    assert all(map(torch.equal, results(case.q.clone().requires_grad_()), plain))


def test_run_refuses_a_wrong_variable_before_the_command_starts(monkeypatch):
    monkeypatch.setenv("VSA_KERNEL_PRECISION", "fp8")
    command = [sys.executable, "-m", "vsa_kernel", "run", "--", "echo", "started"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert "VSA_KERNEL_PRECISION is 'fp8', but it must be '16bit' or '8bit'" in result.stderr


@pytest.mark.gpu
def test_the_kernels_refuse_a_third_element_type():
    if vsa_kernel.backend("cuda") == "torch":
        pytest.skip("the torch backend has no kernels")
    case = make_case("cuda")
    bits = case.q.view(torch.int16)
    with pytest.raises(RuntimeError, match="bfloat16 and float16 only"):
        MMA.summarise(Layer(bits, bits, bits, case.q_sizes, case.k_sizes, None, 3, 64))
