"""Each reduction and its gradient, by index and by segment, against PyTorch's `scatter_reduce`."""

import torch
import torch_scatter

GROUPS = 40
REDUCTIONS = {"sum": "sum", "mean": "mean", "min": "amin", "max": "amax"}


def check(device):
    torch.manual_seed(0)
    values, pull = torch.randn(500, 24), torch.randn(GROUPS, 24)
    index = torch.randint(1, GROUPS - 1, (len(values),)).sort().values  # two groups stay empty
    bounds = torch.searchsorted(index, torch.arange(GROUPS + 1)).to(device)
    for reduce, in_pytorch in REDUCTIONS.items():
        exact, spread = values.double().requires_grad_(), index[:, None].expand_as(values)
        empty = exact.new_zeros(pull.shape)
        wanted = empty.scatter_reduce(0, spread, exact, in_pytorch, include_self=False)
        wanted.backward(pull.double())

        given = values.to(device, copy=True).requires_grad_()
        for got in (
            torch_scatter.scatter(given, index.to(device), 0, dim_size=GROUPS, reduce=reduce),
            torch_scatter.segment_coo(given, index.to(device), dim_size=GROUPS, reduce=reduce),
            torch_scatter.segment_csr(given, bounds, reduce=reduce),
        ):
            (gradient,) = torch.autograd.grad(got, given, pull.to(device))
            for result, right in ((got, wanted), (gradient, exact.grad)):
                torch.testing.assert_close(result.cpu().double(), right, rtol=1e-5, atol=1e-5)
