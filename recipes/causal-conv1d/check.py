"""The convolution and its gradients in both layouts, and one step of decoding."""

import torch
from causal_conv1d import causal_conv1d_fn, causal_conv1d_update
from torch.nn import functional


def reference(x, weight, bias):
    padded = functional.pad(x, (weight.shape[1] - 1, 0))
    return functional.silu(functional.conv1d(padded, weight[:, None], bias, groups=len(weight)))


def assert_near(got, wanted, tolerance):
    limit = tolerance * wanted.abs().max().item()
    torch.testing.assert_close(got.cpu().double(), wanted, rtol=0, atol=limit)


def check(device):
    torch.manual_seed(0)
    for dtype, tolerance in ((torch.float32, 1e-4), (torch.float16, 2e-3), (torch.bfloat16, 1e-2)):
        shapes = (2, 64, 136), (64, 4), (64,), (2, 64, 136)
        x, weight, bias, pull = (torch.randn(shape).to(dtype) for shape in shapes)
        exact = [each.double().requires_grad_() for each in (x, weight, bias)]
        wanted = reference(*exact)
        wanted_gradients = torch.autograd.grad(wanted, exact, pull.double())

        for layout in (x, x.mT.contiguous().mT):
            inputs = [
                each.to(device, copy=True).requires_grad_() for each in (layout, weight, bias)
            ]
            out = causal_conv1d_fn(*inputs, activation="silu")
            gradients = torch.autograd.grad(out, inputs, pull.to(device))
            for pair in zip((out, *gradients), (wanted, *wanted_gradients), strict=True):
                assert_near(*pair, tolerance)

        token, state = (part.contiguous().to(device) for part in (x[..., -1], x[..., -4:-1]))
        step = causal_conv1d_update(token, state, weight.to(device), bias.to(device), "silu")
        assert_near(step, wanted[..., -1], tolerance)
        assert torch.equal(state.cpu(), x[..., -3:]), "the state did not move on"
