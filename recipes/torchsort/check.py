"""Soft ranks and their gradients, against the definition of an isotonic fit."""

import torch
import torchsort


def falling_fit(level, length):
    """`level` gives the best constant for a slice of the positions."""

    def highest(start, place):
        return torch.stack([level(slice(start, end + 1)) for end in range(place, length)]).amax(0)

    fits = [torch.stack([highest(start, at) for start in range(at + 1)]) for at in range(length)]
    return torch.stack([each.amin(0) for each in fits], -1)


def reference(values, regularization):
    falling, order = values.sort(descending=True)
    ranks = torch.arange(values.shape[1], 0, -1).to(values)
    levels = {
        "l2": lambda part: (falling - ranks)[:, part].mean(-1),
        "kl": lambda part: falling[:, part].logsumexp(-1) - ranks[part].sum().log(),
    }
    soft = (falling - falling_fit(levels[regularization], len(ranks))).gather(1, order.argsort())
    return soft.exp() if regularization == "kl" else soft


def check(device):
    torch.manual_seed(0)
    # Each spread pools some neighbours, and leaves others apart.
    for regularization, spread in (("l2", 4), ("kl", 1)):
        values, pull = spread * torch.randn(6, 12), torch.randn(6, 12)
        exact, given = values.double().requires_grad_(), values.to(device, copy=True)
        wanted = reference(exact, regularization)
        got = torchsort.soft_rank(given.requires_grad_(), regularization)
        wanted.backward(pull.double())
        got.backward(pull.to(device))
        for result, right in ((got, wanted), (given.grad, exact.grad)):
            torch.testing.assert_close(result.cpu().double(), right, rtol=1e-4, atol=1e-4)
