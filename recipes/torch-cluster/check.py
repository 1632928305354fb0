"""Each search against a table of all distances, and each random algorithm against its rule."""

import torch
import torch_cluster

NODES = 50


def as_mask(pairs, like):
    return torch.zeros_like(like, dtype=torch.bool).index_put(
        tuple(pairs.cpu()), torch.tensor(True)
    )


def check_points(device):
    points, queries = torch.rand(200, 3), torch.rand(30, 3)
    distances = torch.cdist(queries.double(), points.double())
    given, asked = points.to(device), queries.to(device)

    neighbours = as_mask(torch_cluster.knn(given, asked, 5), distances)
    assert torch.equal(neighbours, distances <= distances.kthvalue(5, keepdim=True).values)
    near = torch_cluster.radius(given, asked, 0.25, max_num_neighbors=len(points))
    assert torch.equal(as_mask(near, distances), distances < 0.25)
    assert torch.equal(torch_cluster.nearest(asked, given).cpu(), distances.argmin(1))

    farthest = [0]
    while len(farthest) < len(points) // 8:
        farthest.append(
            torch.cdist(points.double(), points[farthest].double()).amin(1).argmax().item()
        )
    assert torch_cluster.fps(given, ratio=1 / 8, random_start=False).tolist() == farthest

    size, start, end = (torch.full((3,), each, device=device) for each in (0.25, 0.0, 1.0))
    cells = ((points * 4).long() * torch.tensor([1, 5, 25])).sum(1)
    assert torch.equal(torch_cluster.grid_cluster(given, size, start, end).cpu(), cells)


def check_a_ring(device):
    nodes = torch.arange(NODES, device=device)
    row, column = nodes.repeat(2), torch.cat([nodes.roll(1), nodes.roll(-1)])

    steps = torch_cluster.random_walk(row, column, nodes, 8).diff() % NODES
    assert set(steps.flatten().tolist()) == {1, NODES - 1}

    clusters = torch_cluster.graclus_cluster(row, column)
    pairs = (clusters == clusters.roll(1)).sum().item()
    assert pairs and clusters.bincount().max() == 2 and len(clusters.unique()) == NODES - pairs


def check(device):
    torch.manual_seed(0)
    check_points(device)
    check_a_ring(device)
