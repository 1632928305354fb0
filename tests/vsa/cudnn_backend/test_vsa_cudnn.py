"""The cudnn backend on a GPU, in bf16 at D=128, where cuDNN takes both passes.

A result could be right because `mma` stepped in, so these tests also see what cuDNN was given.
"""

import os
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import pytest
import torch
import vsa_kernel
from vsa_cases import (
    RAGGED,
    as_indices,
    assert_identical,
    assert_matches,
    compiled,
    differentiate,
    expect_sparse,
    expect_video,
    make_case,
    run_indices,
    run_sparse,
    run_video,
    with_winners,
)
from vsa_kernel._backends.cudnn import handover, library, support, trial
from vsa_kernel._dispatch import CUDNN, DISPATCH
from vsa_kernel._verify import reference

pytestmark = pytest.mark.gpu

make = partial(make_case, "cuda", dim=128)


class Passes:
    """The passes that cuDNN ran for a caller, and the heads that each left to `mma`."""

    def __init__(self):
        self.seen = []

    def take(self):
        seen, self.seen = self.seen, []
        return [(name, heads.flatten().nonzero().flatten().tolist()) for name, heads in seen]


BOTH = [("forward", []), ("backward", [])]


@pytest.fixture(autouse=True)
def passes(monkeypatch):
    if not support.is_installed():
        pytest.skip(f"NOT RUN: it needs `{support.INSTALL}`")
    if torch.cuda.get_device_capability()[0] not in (9, 10):
        pytest.skip("NOT RUN: cuDNN does not take both passes on this GPU")
    monkeypatch.setenv("VSA_KERNEL_BACKEND", "cudnn")
    passes, forward, backward, check = Passes(), handover.forward, handover.backward, trial.check

    def watched(name, function, *arguments):
        result = function(*arguments)
        passes.seen.append((name, result[1] if name == "forward" else result))
        return result

    def unwatched_check(*arguments):
        before = list(passes.seen)
        try:
            check(*arguments)
        finally:
            passes.seen = before

    monkeypatch.setattr(handover, "forward", partial(watched, "forward", forward))
    monkeypatch.setattr(handover, "backward", partial(watched, "backward", backward))
    monkeypatch.setattr(trial, "check", unwatched_check)
    return passes


@pytest.fixture
def untried(monkeypatch):
    monkeypatch.setattr(CUDNN, "_passed", set())
    yield
    CUDNN.failures.clear()


def on_mma(run):
    with DISPATCH.forcing("mma"):
        return run()


def heads_inside(x):
    return x.transpose(1, 2).contiguous().transpose(1, 2)


@pytest.mark.parametrize("volume", [64, 128, 256])
@pytest.mark.parametrize("layout", [torch.clone, heads_inside])
def test_the_whole_call(passes, volume, layout):
    k_sizes, q_sizes = [volume, 16, 64, volume - 1, 10, volume, 33], [volume, 3, 0, 50]
    case = with_winners(make(k_sizes, q_sizes, volume=volume, batch=2), 3)
    case = case.changed(layout)
    actual, expected = run_video(case, 3), expect_video(case)
    assert_matches(actual, expected)
    assert passes.take() == BOTH
    assert all(x.stride() == case.q.stride() for x in (actual["out"], actual["grad_q"]))


def test_enough_blocks_for_its_paired_backward_kernel(passes):
    # A block of one query has no others to cancel its noise, so its winners cannot be planted.
    case = with_winners(make(RAGGED * 4, [max(size, 8) for size in RAGGED] * 4, heads=32), 9)
    assert_matches(run_video(case, 9), expect_video(case))
    assert passes.take() == BOTH


def test_the_raster_call(passes):
    metadata = vsa_kernel.build_vsa_metadata((5, 7, 9))
    torch.manual_seed(0)
    tensors = torch.randn(5, 2, 315, 3, 128, device="cuda").bfloat16()
    inputs = dict(zip(("q", "k", "v", "gate", "grad_out"), tensors, strict=True))

    def layer(q, k, v, gate):
        return vsa_kernel.video_sparse_attn_raster(q, k, v, metadata, 3, gate)

    run = partial(differentiate, layer, **inputs)
    assert_matches(run(), on_mma(run))
    assert passes.take() == BOTH


def test_bad_indices_bad_sizes_and_rows_without_keys(passes):
    case = make([2**31 - 1, 30, -3, 0], heads=1)
    indices = [[1, -1, 4, 1], [2**31 - 1, 0, 2, 1], [0, 1, 2, 0], [2, 3, 3, 2]]
    counts = torch.tensor([[[4, 99, -5, 4]]], device="cuda")
    case.block_map[:] = torch.tensor([[0, 1, 0, 0], [1, 1, 1, 0], [0, 0, 0, 0], [0, 0, 1, 1]])
    actual = run_indices(case, torch.tensor([[indices]], device="cuda"), counts)
    assert_matches(actual, expect_sparse(case))
    assert passes.take() == BOTH
    assert not actual["out"][:, :, 128:].any()
    assert not actual["grad_q"][:, :, 128:].any()


@pytest.mark.parametrize("junk", [1e4, torch.finfo(torch.bfloat16).max, torch.nan])
def test_junk_in_the_padding(passes, junk):
    case = with_winners(make(), 3)
    padding = ~reference.valid_tokens(case.k_sizes, 64)[:, None]
    actual = run_video(case.changed(lambda x: x.masked_fill(padding, junk)), 3)
    assert_matches(actual, expect_video(case))
    assert not any((result * padding).any() for result in actual.values())
    if junk == 1e4:
        assert passes.take() == BOTH


def test_only_the_head_with_huge_scores_is_computed_again(passes):
    case = make(heads=3, density=1)
    case.q[:, 1] *= 1e12
    actual, expected = run_sparse(case), on_mma(lambda: run_sparse(case))
    assert passes.take() == [("forward", [1]), ("backward", [1])]
    assert_identical(*({n: x[:, 1] for n, x in each.items()} for each in (actual, expected)))
    assert_matches(*({n: x[:, ::2] for n, x in each.items()} for each in (actual, expected)))
    assert not torch.equal(actual["out"][:, 0], expected["out"][:, 0])


def test_a_head_whose_branches_cancel_is_computed_again(passes):
    case = with_winners(make(heads=3), 3).changed(lambda x: 1 + x / 8, "v")
    case.gate[:, 2] = -1
    actual, expected = run_video(case, 3), on_mma(lambda: run_video(case, 3))
    assert passes.take()[0] == ("forward", [2])
    assert torch.equal(actual["out"][:, 2], expected["out"][:, 2])


def test_a_pass_that_it_does_not_take_goes_to_mma(passes):
    case = make([128, 70, 128], volume=128, dtype=torch.float16, density=1)
    assert_matches(run_video(case, 3), expect_video(case))
    assert passes.take() == BOTH[:1]


def test_deterministic_mode_takes_our_backward_pass(passes):
    case = make([64, 40] * 8)
    torch.use_deterministic_algorithms(True)
    try:
        assert_identical(run_video(case, 9), run_video(case, 9))
    finally:
        torch.use_deterministic_algorithms(False)
    assert passes.take() == BOTH[:1] * 2


def test_after_one_call_it_replays_in_a_graph_and_so_never_synchronises(passes):
    static, fresh = with_winners(make(), 3), with_winners(make([9, 64, 33] * 3, seed=1), 3)
    run_video(static, 3)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        actual = run_video(static, 3)
    for name, value in vars(fresh).items():
        if torch.is_tensor(value):
            getattr(static, name).copy_(value)
    graph.replay()
    assert_matches(actual, expect_video(fresh))
    assert passes.take() == BOTH * 2


def test_compiled(passes):
    case = make().changed(heads_inside)
    function = compiled(vsa_kernel.block_sparse_attn_from_indices, case.q.device)
    assert_matches(run_sparse(case, function, as_indices(case.block_map)), expect_sparse(case))
    assert passes.take() == BOTH


def test_a_first_call_in_a_capture_uses_mma(passes, untried):
    case, graph = make(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        actual = run_sparse(case)
    graph.replay()
    assert_identical(actual, on_mma(lambda: run_sparse(case)))
    assert passes.take() == []
    run_sparse(case)
    assert passes.take() == BOTH


def slightly_wrong(function, *arguments):
    first, *rest = function(*arguments)
    return first.mul_(1.03), *rest


def raising(*_):
    raise OSError("no compiler")


@pytest.mark.parametrize(
    ("direction", "fault", "said"),
    [
        ("forward", slightly_wrong, "the output differs from mma's"),
        ("backward", slightly_wrong, "grad_q differs from mma's"),
        ("forward", raising, "OSError: no compiler"),
    ],
)
def test_a_faulty_cudnn_gives_one_warning_and_mma(untried, monkeypatch, direction, fault, said):
    monkeypatch.setattr(library, direction, partial(fault, getattr(library, direction)))
    case = make()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        first, second = run_sparse(case), run_sparse(case)
    assert [said in str(each.message) for each in caught] == [True]
    assert vsa_kernel.backend() == "mma"
    assert_matches(first, expect_sparse(case))
    assert_identical(second, on_mma(lambda: run_sparse(case)))


def test_its_compiler_says_nothing():
    script = """
import warnings
from vsa_cases import *
from vsa_kernel._dispatch import CUDNN
case = make_case("cuda", dim=128)
warnings.simplefilter("always")
run_sparse(case)
assert len(CUDNN._passed) == 2
"""
    path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    command, variables = [sys.executable, "-c", script], os.environ | {"PYTHONPATH": path}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
