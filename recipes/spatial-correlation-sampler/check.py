"""The correlation of two feature maps and its gradients, against shifted products."""

import torch
from spatial_correlation_sampler import spatial_correlation_sample

PATCH = 5


def reference(first, second):
    shifted = torch.nn.functional.unfold(second, PATCH, padding=PATCH // 2)
    shifted = shifted.view(*second.shape[:2], PATCH, PATCH, *second.shape[2:])
    return (first[:, :, None, None] * shifted).sum(1)


def check(device):
    torch.manual_seed(0)
    maps, pull = torch.randn(2, 2, 40, 9, 11), torch.randn(2, PATCH, PATCH, 9, 11)
    exact = [each.double().requires_grad_() for each in maps]
    given = [each.to(device, copy=True).requires_grad_() for each in maps]
    wanted, got = reference(*exact), spatial_correlation_sample(*given, patch_size=PATCH)
    torch.testing.assert_close(
        [each.cpu().double() for each in (got, *torch.autograd.grad(got, given, pull.to(device)))],
        [wanted, *torch.autograd.grad(wanted, exact, pull.double())],
        rtol=1e-4,
        atol=1e-4,
    )
