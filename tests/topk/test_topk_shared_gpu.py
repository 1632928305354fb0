"""A GPU that a call has only a part of."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

HERE = str(Path(__file__).parent)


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
