import os

import pytest

from archtable.core.driver import visible_gpus

GPU_ONLY_BACKENDS = {"VORTEX_TOPK_BACKEND": {"cuda"}, "VSA_KERNEL_BACKEND": {"mma", "wgmma"}}


def why_no_gpu():
    if not visible_gpus():
        return "there is no GPU"
    import torch

    if torch.version.cuda is None:
        return "there is a GPU, but PyTorch is CPU-only"
    return None if torch.cuda.is_available() else "the driver is too old for this PyTorch"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        if os.environ.get("REQUIRE_GPU", "0") not in ("", "0"):
            pytest.fail(f"REQUIRE_GPU is set, but {reason}")
        pytest.skip(f"GPU test NOT RUN: {reason}")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    import torch

    if request.param == "cpu":
        for variable, backends in GPU_ONLY_BACKENDS.items():
            if os.environ.get(variable) in backends:
                monkeypatch.delenv(variable)
    return torch.device(request.param)
