"""The distance between two clouds and its gradients, against a table of all pairs."""

import torch
from chamferdist import ChamferDistance


def check(device):
    torch.manual_seed(0)
    for dimensions in (3, 40):  # few and many have kernels of their own
        clouds = torch.randn(2, 300, dimensions), torch.randn(2, 170, dimensions)
        exact = [each.double().requires_grad_() for each in clouds]
        pairs = torch.cdist(*exact).square()
        wanted = (pairs.amin(2).sum(1) + pairs.amin(1).sum(1)).mean()

        given = [each.to(device, copy=True).requires_grad_() for each in clouds]
        got = ChamferDistance()(*given, bidirectional=True)
        torch.testing.assert_close(
            [each.cpu().double() for each in (got, *torch.autograd.grad(got, given))],
            [wanted, *torch.autograd.grad(wanted, exact)],
            rtol=1e-4,
            atol=1e-4,
        )
