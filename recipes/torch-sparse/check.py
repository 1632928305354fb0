"""Products, formats, the diagonal and random walks, against a dense matrix."""

import torch
from torch_sparse import SparseTensor

SIZE = 70


def check(device):
    torch.manual_seed(0)
    is_edge = (torch.rand(SIZE, SIZE) < 0.2) | torch.eye(SIZE, dtype=torch.bool).roll(1, 0)
    dense, (features, pull) = torch.randn(SIZE, SIZE) * is_edge, torch.randn(2, SIZE, 40)
    row, column = is_edge.nonzero().T.contiguous().to(device)
    given = [each.to(device, copy=True).requires_grad_() for each in (dense[is_edge], features)]
    sparse = SparseTensor(row=row, col=column, value=given[0], sparse_sizes=(SIZE, SIZE))

    product = sparse @ given[1]
    got = product, *torch.autograd.grad(product, given, pull.to(device))
    wanted = dense @ features, (pull @ features.T)[is_edge], dense.T @ pull
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4, check_device=False)

    sparse = sparse.detach()
    largest = (dense[..., None] * features).where(is_edge[..., None], -torch.inf).amax(1)
    torch.testing.assert_close(sparse.matmul(features.to(device), "max").cpu(), largest)

    by_rows = SparseTensor(rowptr=sparse.csr()[0], col=column, sparse_sizes=(SIZE, SIZE))
    assert torch.equal(by_rows.coo()[0], row)
    assert torch.equal(sparse.fill_diag(7.0).to_dense().cpu(), dense.clone().fill_diagonal_(7.0))

    walks = sparse.random_walk(torch.arange(SIZE, device=device), 6).cpu()
    assert is_edge[walks[:, :-1], walks[:, 1:]].all()
