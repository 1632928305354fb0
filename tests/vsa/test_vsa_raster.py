"""video_sparse_attn_raster, which must equal the tiled call between tile and untile."""

import math

import pytest
import torch
import vsa_kernel
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from vsa_cases import (
    TYPES_AND_DIMS,
    assert_matches,
    assert_same,
    compiled,
    differentiate,
    expect_video,
    make_case,
    with_winners,
)
from vsa_kernel._api.shortcut import try_raster

GRID = (5, 7, 9)


def make_inputs(device, grid=GRID, batch=2, heads=3, dim=64, dtype=torch.bfloat16):
    torch.manual_seed(0)
    tensors = torch.randn(5, batch, math.prod(grid), heads, dim, device=device).to(dtype)
    return dict(zip(("q", "k", "v", "gate", "grad_out"), tensors, strict=True))


def run_raster(inputs, metadata, topk=3, function=vsa_kernel.video_sparse_attn_raster):
    return differentiate(
        lambda q, k, v, gate=None: function(q, k, v, metadata, topk, gate), **inputs
    )


def through_tiles(q, k, v, metadata, topk, gate):
    gate = None if gate is None else vsa_kernel.tile(gate.expand(q.shape), metadata)
    q, k, v = (vsa_kernel.tile(x, metadata) for x in (q, k, v))
    sizes, volume = metadata["variable_block_sizes"], metadata["max_block_size"]
    out = vsa_kernel.video_sparse_attn_bshd(q, k, v, sizes, sizes, topk, volume, gate)
    return vsa_kernel.untile(out, metadata)


def assert_equals_the_tiled_call(inputs, metadata, topk=3):
    actual = run_raster(inputs, metadata, topk)
    assert_same(actual, run_raster(inputs, metadata, topk, through_tiles))
    q, k, v, gate = map(inputs.get, ("q", "k", "v", "gate"))
    inferred = vsa_kernel.video_sparse_attn_raster(q, k, v, metadata, topk, gate)
    assert torch.equal(inferred, actual["out"])
    return actual


@pytest.mark.sanitize
@pytest.mark.parametrize(("dtype", "dim"), TYPES_AND_DIMS)
def test_every_type_and_head_dimension(device, dtype, dim):
    metadata = vsa_kernel.build_vsa_metadata(GRID, device=device)
    actual = assert_equals_the_tiled_call(make_inputs(device, dim=dim, dtype=dtype), metadata)
    assert all(result.is_contiguous() for result in actual.values())


def test_against_the_reference(device):
    metadata = vsa_kernel.build_vsa_metadata((6, 8, 10), device=device)
    case = with_winners(make_case(device, metadata["variable_block_sizes"].tolist()), 4)

    def untiled(x):
        return vsa_kernel.untile(x.transpose(1, 2), metadata)

    inputs = {name: untiled(getattr(case, name)) for name in ("q", "k", "v", "gate", "grad_out")}
    expected = {name: untiled(x) for name, x in expect_video(case).items()}
    assert_matches(run_raster(inputs, metadata, 4), expected)


@pytest.mark.parametrize(
    ("grid", "sides"),
    [((1, 1, 1), (4, 4, 4)), ((4, 8, 8), (4, 4, 4)), (GRID, (2, 8, 8)), (GRID, (4, 8, 8))],
)
def test_other_grids_and_tiles(device, grid, sides):
    metadata = vsa_kernel.build_vsa_metadata(grid, sides, device)
    assert_equals_the_tiled_call(make_inputs(device, grid), metadata, 2)


@pytest.mark.parametrize("shape", [None, (3, 1)])
def test_a_gate_that_is_absent_or_broadcast(device, shape):
    inputs = make_inputs(device)
    inputs["gate"] = shape and torch.randn(shape, device=device).bfloat16()
    assert_equals_the_tiled_call(inputs, vsa_kernel.build_vsa_metadata(GRID, device=device))


def test_slices_of_a_fused_projection(device):
    inputs = make_inputs(device)
    inputs = dict(zip(inputs, torch.cat(list(inputs.values()), 2).chunk(5, 2), strict=True))
    assert_equals_the_tiled_call(inputs, vsa_kernel.build_vsa_metadata(GRID, device=device))


def test_an_empty_batch(device):
    inputs = make_inputs(device, batch=0)
    assert_equals_the_tiled_call(inputs, vsa_kernel.build_vsa_metadata(GRID, device=device))


def test_compiled(device):
    inputs, metadata = make_inputs(device), vsa_kernel.build_vsa_metadata(GRID, device=device)
    function = compiled(vsa_kernel.video_sparse_attn_raster, device)
    assert_same(run_raster(inputs, metadata, 3, function), run_raster(inputs, metadata))


@pytest.mark.parametrize("function", [vsa_kernel.video_sparse_attn_raster, through_tiles])
@pytest.mark.parametrize("copied", [False, True])
def test_metadata_from_inference_mode_serves_training(device, function, copied):
    """A copy made there stands for a framework's own cached metadata."""
    inputs, ordinary = make_inputs(device), vsa_kernel.build_vsa_metadata(GRID, device=device)
    with torch.inference_mode():
        metadata = vsa_kernel.build_vsa_metadata(GRID, device=device)
        assert not any(x.is_inference() for x in metadata.values() if torch.is_tensor(x))
        if copied:
            metadata = {key: x.clone() if torch.is_tensor(x) else x for key, x in metadata.items()}
    assert_same(run_raster(inputs, metadata, 3, function), run_raster(inputs, ordinary))


@pytest.mark.sanitize
@pytest.mark.parametrize("function", [vsa_kernel.video_sparse_attn_raster, through_tiles])
def test_tokens_out_of_range_stay_in_bounds(device, function):
    inputs, metadata = make_inputs(device), vsa_kernel.build_vsa_metadata(GRID, device=device)
    metadata["tile_partition_indices"][:3] = torch.tensor([-7, 2**31 - 1, 2**40])
    metadata["variable_block_sizes"].fill_(64)
    assert run_raster(inputs, metadata, 3, function)["grad_k"].shape == inputs["k"].shape
    q, k, v, gate, _ = inputs.values()
    assert function(q, k, v, metadata, 3, gate).shape == q.shape


def test_bad_input(device):
    q, metadata = make_inputs(device)["q"], vsa_kernel.build_vsa_metadata(GRID, device=device)
    with pytest.raises(ValueError, match="k has 314 tokens, but the metadata's grid has 315"):
        vsa_kernel.video_sparse_attn_raster(q, q[:, 1:], q, metadata, 3)
    with pytest.raises(ValueError, match="does not broadcast"):
        vsa_kernel.video_sparse_attn_raster(q, q, q, metadata, 3, q.transpose(1, 2))
    with pytest.raises(TypeError, match="build_vsa_metadata returns"):
        vsa_kernel.video_sparse_attn_raster(q, q, q, GRID, 3)


def unaligned(x):
    return torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("name", "change", "is_usual"),
    [
        ("q", lambda x: x, True),
        ("k", lambda x: x.transpose(1, 2).contiguous().transpose(1, 2), True),
        ("v", lambda x: torch.cat([x, x], 2)[:, :, 3:], True),
        ("gate", lambda x: None, True),
        ("gate", lambda x: x[:1, :, :1].expand(x.shape), True),
        ("gate", lambda x: x[0, 0], False),
        ("gate", torch.Tensor.float, False),
        ("k", unaligned, False),
        ("v", lambda x: x.mT.contiguous().mT, False),
        ("variable_block_sizes", torch.Tensor.long, False),
        ("non_pad_index", torch.Tensor.int, False),
        ("tile_partition_indices", lambda x: x.repeat_interleave(2)[::2], False),
    ],
)
def test_the_shortcut_gives_the_same_bits_or_passes(name, change, is_usual):
    given = make_inputs("cuda") | vsa_kernel.build_vsa_metadata(GRID)
    given[name] = change(given[name])
    q, k, v, gate, grad_out = (given.pop(key) for key in ("q", "k", "v", "gate", "grad_out"))
    trained = run_raster({"q": q, "k": k, "v": v, "gate": gate, "grad_out": grad_out}, given)
    assert torch.equal(vsa_kernel.video_sparse_attn_raster(q, k, v, given, 3, gate), trained["out"])
    is_taken = try_raster(q, k, v, gate, given, 3) is not None
    assert is_taken == (is_usual and vsa_kernel.backend("cuda") in ("wgmma", "mma"))


def test_inference_under_autocast_in_a_trace_and_with_a_tangent(device):
    q, k, v, gate, _ = make_inputs(device).values()
    metadata = vsa_kernel.build_vsa_metadata(GRID, device=device)

    def layer(q):
        return vsa_kernel.video_sparse_attn_raster(q, k, v, metadata, 3, gate)

    with torch.autocast(device.type, torch.float16):
        assert layer(q).dtype == torch.float16
    assert "vsa_kernel.video_inference" in make_fx(layer)(q).code
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        layer(forward_ad.make_dual(q, q))


@pytest.mark.gpu
def test_a_graph_replays_inference_on_new_inputs():
    q, k, v, gate, _ = make_inputs("cuda").values()
    metadata, graph = vsa_kernel.build_vsa_metadata(GRID), torch.cuda.CUDAGraph()
    expected = vsa_kernel.video_sparse_attn_raster(-q, k, v, metadata, 3, gate)
    with torch.cuda.graph(graph):
        actual = vsa_kernel.video_sparse_attn_raster(q, k, v, metadata, 3, gate)
    q.neg_()
    graph.replay()
    assert torch.equal(actual, expected)


@pytest.mark.gpu
def test_a_graph_replays_on_new_inputs():
    inputs, metadata = make_inputs("cuda"), vsa_kernel.build_vsa_metadata(GRID)
    expected = run_raster({name: -x for name, x in inputs.items()}, metadata)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        actual = run_raster(inputs, metadata)
    for x in inputs.values():
        x.neg_()
    graph.replay()
    assert_same(actual, expected)


@pytest.mark.gpu
def test_a_wan_layer_and_its_memory():
    grid = (21, 30, 52)
    inputs = make_inputs("cuda", grid, batch=1, heads=2, dim=128)
    metadata = vsa_kernel.build_vsa_metadata(grid)
    assert_equals_the_tiled_call(inputs, metadata, 63)
    if vsa_kernel.backend("cuda") != "torch":
        before = torch.cuda.memory_allocated()
        torch.cuda.reset_peak_memory_stats()
        q, k, v, gate, _ = inputs.values()
        out = vsa_kernel.video_sparse_attn_raster(q, k, v, metadata, 63, gate)
        # cuDNN reads and writes tiles. At its peak, a padded q and a padded output stand in place
        # of the output, which is 1.44 outputs more.
        copies = 5.44 if vsa_kernel.backend("cuda") == "cudnn" else 4
        assert torch.cuda.max_memory_allocated() - before < copies * out.nbytes
