import pytest


@pytest.fixture(params=["compiled", "torch"])
def backend_device(request, device, monkeypatch):
    """Each device, once with its compiled kernel and once with the PyTorch implementation."""
    if request.param == "torch":
        monkeypatch.setenv("VORTEX_TOPK_BACKEND", "torch")
    return device
