"""Scans along packed rays, rays against boxes, and the search along a ray: one for each file."""

import nerfacc
import torch

LENGTHS = [5, 70, 1, 33]


def check_scans(device):
    counts = torch.tensor(LENGTHS)
    packing = torch.stack([counts.cumsum(0) - counts, counts], -1).to(device)
    values, pull = 0.9 + 0.2 * torch.rand(2, sum(LENGTHS))
    scans = {
        nerfacc.inclusive_sum: lambda ray: ray.cumsum(0),
        nerfacc.exclusive_sum: lambda ray: ray.cumsum(0) - ray,
        nerfacc.inclusive_prod: lambda ray: ray.cumprod(0),
        nerfacc.exclusive_prod: lambda ray: ray.cumprod(0) / ray,
    }
    for scan, reference in scans.items():
        exact, given = values.double().requires_grad_(), values.to(device, copy=True)
        wanted = torch.cat([reference(ray) for ray in exact.split(LENGTHS)])
        got = scan(given.requires_grad_(), packing)
        wanted.backward(pull.double())
        got.backward(pull.to(device))
        for result, right in ((got, wanted), (given.grad, exact.grad)):
            torch.testing.assert_close(result.cpu().double(), right, rtol=1e-4, atol=1e-4)


def check_boxes(device):
    origins, directions = torch.randn(2, 100, 3)
    boxes = torch.tensor([[-1.0, -1, -1, 1, 1, 1], [0, 0, 0, 2, 1, 3]])
    walls = (boxes.view(-1, 2, 3) - origins[:, None, None]) / directions[:, None, None]
    entry, way_out = walls.amin(2).amax(-1), walls.amax(2).amin(-1)
    is_hit = (entry < way_out) & (way_out > 0)
    wanted = entry.where(is_hit, torch.inf), way_out.where(is_hit, torch.inf), is_hit
    got = nerfacc.ray_aabb_intersect(origins.to(device), directions.to(device), boxes.to(device))
    torch.testing.assert_close(got, wanted, check_device=False)


def check_search(device):
    edges, places = torch.rand(10, 40).sort().values, torch.rand(10, 25)
    along_rays = (nerfacc.RayIntervals(each.to(device)) for each in (edges, places))
    _, after = nerfacc.searchsorted(*along_rays)
    assert torch.equal(after.cpu(), torch.searchsorted(edges, places, right=True).clamp(max=39))


def check(device):
    torch.manual_seed(0)
    check_scans(device)
    check_boxes(device)
    check_search(device)
