"""The selective scan and its gradients, against the package's own PyTorch version on the CPU.

That is all of its compiled code. Mamba-2's kernels are Triton's, which compiles them at first use.
"""

import torch
from mamba_ssm.ops.selective_scan_interface import selective_scan_fn, selective_scan_ref

BATCH, CHANNELS, STATES, LENGTH = 2, 16, 8, 200


def with_gradients(scan, inputs, pull):
    inputs = [each.detach().requires_grad_() for each in inputs]
    out = scan(*inputs, delta_softplus=True)
    return out, *torch.autograd.grad(out, inputs, pull)


def check(device):
    torch.manual_seed(0)
    for dtype, tolerance in ((torch.float32, 1e-3), (torch.float16, 5e-3), (torch.bfloat16, 3e-2)):
        u, step, gate, pull = torch.randn(4, BATCH, CHANNELS, LENGTH).to(dtype)
        into_state, out_of_state = torch.randn(2, BATCH, STATES, LENGTH).to(dtype)
        decay, (skip, step_bias) = -0.1 - torch.rand(CHANNELS, STATES), torch.randn(2, CHANNELS)
        inputs = u, step, decay, into_state, out_of_state, skip, gate, step_bias

        wanted = with_gradients(selective_scan_ref, [x.float() for x in inputs], pull.float())
        got = with_gradients(selective_scan_fn, [x.to(device) for x in inputs], pull.to(device))
        for result, exact in zip(got, wanted, strict=True):
            limit = tolerance * exact.abs().max().item()
            torch.testing.assert_close(result.cpu().float(), exact, rtol=0, atol=limit)
