"""Sizes at which the dense reference fits only for a sample of the query blocks."""

from dataclasses import replace
from functools import partial

import pytest
import torch
import vsa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from vsa_cases import (
    assert_matches,
    expect_video,
    make_case,
    run_sparse,
    run_video,
    with_winners,
)


def grid_sizes(grid):
    return vsa_kernel.build_vsa_metadata(grid, device="cpu")["variable_block_sizes"].tolist()


def assert_sample_matches(case, topk, blocks):
    """With grad_out zero elsewhere, a few query blocks determine all of grad_k and grad_v."""
    rows = torch.arange(case.q.shape[2]).view(-1, case.volume)[blocks].flatten()
    sample = case.changed(lambda x: x[:, :, rows], ["q", "gate", "grad_out"])
    sample = replace(sample, q_sizes=case.q_sizes[blocks], block_map=case.block_map[:, :, blocks])
    case.grad_out.zero_()[:, :, rows] = sample.grad_out
    actual = run_video(case, topk)
    for name in ("out", "grad_q", "grad_gate"):
        actual[name] = actual[name][:, :, rows]
    assert_matches(actual, expect_video(sample))


def test_an_odd_number_of_blocks(device):
    case = with_winners(make_case(device, grid_sizes((20, 28, 52)), heads=1), 5)
    assert len(case.k_sizes) == 455
    assert_sample_matches(case, 5, [0, 1, 227, 453, 454])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("grid", "heads", "topk"), [((21, 30, 52), 12, 125), ((21, 45, 80), 2, 144)]
)
def test_wan_sized_layers(grid, heads, topk):
    case = with_winners(make_case("cuda", grid_sizes(grid), heads=heads, dim=128), topk)
    assert_sample_matches(case, topk, [0, 100, 333, 601, len(case.q_sizes) - 1])


@pytest.mark.gpu
@pytest.mark.parametrize(("volume", "dim"), [(64, 128), (64, 64), (128, 128)])
def test_every_block_of_a_sequence_whose_sweeps_start_in_different_places(volume, dim):
    sizes = ([volume, 40, volume, 16, volume - 1] * 300)[: 1101 * 64 // volume]
    case = make_case("cuda", sizes, [volume] * len(sizes), heads=1, dim=dim, volume=volume)
    lots = torch.rand(len(sizes), len(sizes), device="cuda")
    lots[1::2, ::2] = lots[:-1:2, ::2]  # neighbours have about half in common
    chosen = lots.topk(24).indices
    is_valid = torch.arange(volume, device="cuda") < case.k_sizes[:, None]

    def exact(q, k, v, *_):
        q, k, v = (x.view(-1, volume, dim) for x in (q, k, v))
        logits = q @ k[chosen].flatten(1, 2).mT / dim**0.5
        logits = logits.where(is_valid[chosen].flatten(1)[:, None], -torch.inf)
        out = logits.softmax(-1) @ v[chosen].flatten(1, 2)
        return out.view(1, 1, -1, dim), logits.logsumexp(-1).view(1, 1, -1).detach()

    expected = run_sparse(case.changed(torch.Tensor.float, "qkv"), exact)
    case = case.changed(lambda x: x.where(is_valid.view(-1, 1), torch.nan), "kv")
    lists = chosen[None, None].int(), torch.full_like(case.q_sizes, 24)[None, None]
    attend = partial(vsa_kernel.block_sparse_attn_from_indices, block_size=volume)
    assert_matches(run_sparse(case, attend, lists), expected)


class LargestTensor(TorchDispatchMode):
    """Records the largest tensor that any operator makes, inside this package's operators too."""

    def __init__(self):
        super().__init__()
        self.elements = 0
        self.operators = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.namespace == "vsa_kernel":
            cpu = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
            with self:
                return function.redispatch(cpu, *args, **(kwargs or {}))
        result = function(*args, **(kwargs or {}))
        sizes = [x.numel() for x in tree_leaves(result) if torch.is_tensor(x)]
        self.elements = max([self.elements, *sizes])
        self.operators.add(function)
        return result


def test_the_torch_backend_holds_40000_tokens_in_linear_memory(monkeypatch):
    monkeypatch.setenv("VSA_KERNEL_BACKEND", "torch")
    case = make_case("cpu", [64] * 625, heads=1, density=0.005)
    with LargestTensor() as largest:
        results = [run_video(case, 4), run_sparse(case)]
    assert torch.ops.aten.logsumexp.default in largest.operators
    assert largest.elements <= 2 * case.q.numel()
    assert all(result["grad_k"].isfinite().all() for result in results)


@pytest.mark.gpu
def test_inference_needs_little_more_memory_than_its_output():
    if vsa_kernel.backend("cuda") == "torch":
        pytest.skip("the torch backend works in slabs of a fixed size")
    case = make_case("cuda", grid_sizes((21, 30, 52)), dim=128)
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    out = vsa_kernel.video_sparse_attn(
        case.q, case.k, case.v, case.k_sizes, case.q_sizes, 63, 64, case.gate
    )
    assert torch.cuda.max_memory_allocated() - before < 1.2 * out.nbytes


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements_in_q():
    if torch.cuda.get_device_properties().total_memory < 22 * 2**30:
        pytest.skip("needs 22 GiB of GPU memory")
    heads, blocks = 33, 8192
    case = make_case("cuda", [64, 40], [64], heads=heads, dim=128, density=1)
    q = torch.randn(1, heads, blocks * 64, 128, dtype=torch.bfloat16, device="cuda")
    grad_out = torch.zeros_like(q)
    assert q[:, :-1].numel() >= 2**31
    q[:, :, -64:], grad_out[:, :, -64:] = case.q, case.grad_out
    case = replace(case, gate=None)
    large = replace(case, q=q, grad_out=grad_out, q_sizes=case.q_sizes.repeat(blocks))
    actual = run_video(large, 2)
    for name in ("out", "grad_q"):
        actual[name] = actual[name][:, :, -64:].detach().clone()
    del q, grad_out, large
    torch.cuda.empty_cache()
    assert_matches(actual, expect_video(case))
