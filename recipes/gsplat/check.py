"""A small scene and its gradients, against a renderer that blends every Gaussian at every pixel."""

import gsplat
import torch

COUNT, WIDTH, HEIGHT, FOCAL, BLUR = 24, 48, 40, 60.0, 0.3
FAINTEST = 1 / 255  # it leaves out what is fainter


def project(means, quaternions, scales):
    """Each one's centre on the image, and its inverse covariance there."""
    unit = torch.nn.functional.normalize(quaternions, dim=-1)[:, None]
    real, vector, axes = unit[..., :1], unit[..., 1:], torch.eye(3).to(means)[None]
    twist = 2 * torch.linalg.cross(vector, axes)
    axes = (axes + real * twist + torch.linalg.cross(vector, twist)) * scales[..., None]
    depth, flat = means[:, 2:], means[:, :2] / means[:, 2:]
    on_image = FOCAL * (axes[..., :2] - axes[..., 2:] * flat[:, None]) / depth[..., None]
    centres = FOCAL * flat + means.new_tensor([WIDTH / 2, HEIGHT / 2])
    return centres, torch.linalg.inv(on_image.mT @ on_image + BLUR * torch.eye(2).to(means))


def reference(means, quaternions, scales, opacities, colours):
    centres, inverses = project(means, quaternions, scales)
    pixels = torch.cartesian_prod(torch.arange(HEIGHT), torch.arange(WIDTH)).flip(-1) + 0.5
    image, light = 0, 1
    for each in means[:, 2].argsort():
        offsets = pixels - centres[each]
        alpha = opacities[each] * (-0.5 * (offsets @ inverses[each] * offsets).sum(-1)).exp()
        alpha = (alpha * (alpha >= FAINTEST))[:, None]
        image, light = image + light * alpha * colours[each], light * (1 - alpha)
    return image.view(HEIGHT, WIDTH, 3)


def check(device):
    torch.manual_seed(0)
    means = torch.rand(COUNT, 3) + torch.tensor([-0.5, -0.5, 2.0])
    scales, opacities = 0.05 + 0.1 * torch.rand(COUNT, 3), 0.2 + 0.4 * torch.rand(COUNT)
    scene = means, torch.randn(COUNT, 4), scales, opacities, torch.rand(COUNT, 3)
    exact = [each.double().requires_grad_() for each in scene]
    wanted = reference(*exact)
    wanted_gradients = torch.autograd.grad(wanted.square().sum(), exact)

    lens = torch.tensor([[[FOCAL, 0, WIDTH / 2], [0, FOCAL, HEIGHT / 2], [0, 0, 1]]], device=device)
    camera = torch.eye(4, device=device)[None], lens, WIDTH, HEIGHT
    for packed in (True, False):
        inputs = [each.to(device, copy=True).requires_grad_() for each in scene]
        image = gsplat.rasterization(*inputs, *camera, eps2d=BLUR, packed=packed)[0][0]
        gradients = torch.autograd.grad(image.square().sum(), inputs)
        for got, right in zip((image, *gradients), (wanted, *wanted_gradients), strict=True):
            # Rounding may put a Gaussian on the other side of FAINTEST at some pixel.
            limit = 2 * FAINTEST * right.abs().max().item()
            torch.testing.assert_close(got.cpu().double(), right, rtol=0, atol=limit)
