"""Short fp32 windows in any buffer, masked rows, and a GPU that a call has only a part of."""

import subprocess
import sys
from pathlib import Path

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

HERE = str(Path(__file__).parent)


@pytest.mark.parametrize(("rows", "n"), [(1, 163840), (9, 40001), (64, 163840), (30, 8192)])
@pytest.mark.parametrize("k", [1, 512, 2048])
def test_every_distribution_at_the_edges_of_the_short_way(rows, n, k):
    scores = make_scores(len(DISTRIBUTIONS), n, torch.float32)
    for length in (k + 1, k + 129, 4093, 4096, 4097, 5121, 8189, 8192, 8193):
        check_repeated(scores, k, int32([length] * len(scores)), rows)
    assert "short" in _ways.of_last_call() or vortex_topk.backend() != "cuda"


@pytest.mark.sanitize
@pytest.mark.parametrize("page_size", [16, 32, 64, 2**20])
@pytest.mark.parametrize("skew", [0, 1])
def test_short_rows_up_to_the_end_of_the_tensor(page_size, skew):
    lengths = int32([301, 302, 383, 384, 385, 1025, 2049, 3073, 4095, 4201, 2**30])
    scores = torch.randn(len(lengths), 4201 + skew, generator=torch.Generator().manual_seed(0))
    scores[:, 7:14] = torch.tensor([torch.nan, torch.inf, -torch.inf, -0.0, 0.0, 3e38, -3e38])
    scores[::2, 20:120] = 0.5  # ties, near the k-th of some rows
    check_transforms(scores.cuda()[:, skew:], 300, lengths, page_size=page_size)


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


@pytest.mark.parametrize("multiprocessors", [8, 24])
def test_a_green_context_after_the_whole_gpu(multiprocessors):
    """Its part of the GPU may have room for no wide cluster."""
    script = f"""
import torch
from topk_cases import check_all, int32, make_scores
from torch.cuda.green_contexts import GreenContext

def check():
    for dtype in (torch.float32, torch.bfloat16):
        check_all(make_scores(2, 200000, dtype).cuda(), 9000, int32([200000, 150001]))
        check_all(make_scores(2, 200000, dtype).cuda(), 2048, int32([200000, 4000]))

check()
green = GreenContext.create(num_sms={multiprocessors}, device_id=0)
green.set_context()
check()
green.pop_context()
check()
"""
    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path.append({HERE!r})\n{script}"], check=True
    )
