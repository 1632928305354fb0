"""A mixture of experts and its gradients: sort the tokens, multiply by group, and mix them back."""

import torch
from grouped_gemm import ops

TOKENS, EXPERTS, CHOSEN = 48, 4, 2


def check(device):
    torch.manual_seed(0)
    tokens, pull = torch.randn(TOKENS, 256).bfloat16(), torch.randn(TOKENS, 128).bfloat16()
    weights = torch.randn(EXPERTS, 256, 128).bfloat16()
    shares, experts = torch.rand(TOKENS, EXPERTS).topk(CHOSEN)
    exact = [each.double().requires_grad_() for each in (tokens, weights, shares)]
    wanted = torch.einsum("ti,tkio,tk->to", exact[0], exact[1][experts], exact[2])

    given = [each.to(device, copy=True).requires_grad_() for each in (tokens, weights, shares)]
    by_expert, places = ops.permute(given[0], experts.to(device, torch.int32))
    products = ops.gmm(by_expert, given[1], experts.flatten().bincount(minlength=EXPERTS))
    mixed = ops.unpermute(products, places, given[2])

    got = mixed, *torch.autograd.grad(mixed, given, pull.to(device))
    right = wanted, *torch.autograd.grad(wanted, exact, pull.double())
    for result, reference in zip(got, right, strict=True):
        limit = 0.03 * reference.abs().max().item()  # each of its steps rounds to bfloat16
        torch.testing.assert_close(result.cpu().double(), reference, rtol=0, atol=limit)
