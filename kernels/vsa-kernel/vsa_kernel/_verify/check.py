"""The self-check, which launches every kernel of the library and compares with the reference."""

from collections.abc import Sequence

import torch

from .._api.attention import (
    block_sparse_attn,
    block_sparse_attn_from_indices,
    video_sparse_attn,
    video_sparse_attn_raster,
)
from .._api.checks import HEAD_DIMS, VOLUMES
from .._api.tiling import build_vsa_metadata, tile, untile
from .._backends.eight_bit import HEAD_DIM
from .._dispatch import DISPATCH
from .._ops.rotary import rotate
from . import reference

_NAMES = ("the output", "grad_q", "grad_k", "grad_v", "the gate's gradient")


def check(device: torch.device) -> None:
    torch.manual_seed(0)
    for dtype in (torch.bfloat16, torch.float16):
        for dim in HEAD_DIMS:
            for volume in VOLUMES if device.type == "cuda" else VOLUMES[:1]:
                _check_layer(device, dtype, dim, volume)
            _check_raster(device, dtype, dim)
        _check_rotation(device, dtype)
        if DISPATCH.backend(device) == "wgmma":
            for volume in VOLUMES:
                _check_8bit(device, dtype, volume)
    _check_sparse(device)


def _check_layer(device: torch.device, dtype: torch.dtype, dim: int, volume: int) -> None:
    topk = 3
    sizes = torch.tensor([64, 16, 64, 40, 64, 8, 64], device=device) * (volume // 64)
    q, k, v, gate, grad_out = torch.randn(5, 1, 2, volume * len(sizes), dim).to(device, dtype)
    block_map = reference.plant_winners(q, k, topk, volume)

    padding = ~reference.valid_tokens(sizes, volume)[:, None]
    ours = q1, k1, v1, gate1 = [
        x.masked_fill(padding, torch.nan).requires_grad_() for x in (q, k, v, gate)
    ]
    out = video_sparse_attn(q1, k1, v1, sizes, sizes, topk, volume, gate1)
    actual = (out, *torch.autograd.grad(out, ours, grad_out))

    exact = q2, k2, v2, gate2 = [x.float().requires_grad_() for x in (q, k, v, gate)]
    out = reference.video_sparse_attn(q2, k2, v2, sizes, sizes, block_map, volume, gate2)
    expected = (out, *torch.autograd.grad(out, exact, grad_out.float()))

    _compare(actual, expected, f"with blocks of {volume}, ")


def _check_sparse(device: torch.device) -> None:
    """Its lists are long enough to go round every pipeline several times."""
    sizes = torch.tensor([64, 16, 64, 40, 64] * 7, device=device)
    q, k, v = torch.randn(3, 1, 1, 64 * len(sizes), 128).to(device, torch.bfloat16)
    block_map = torch.rand(1, 1, len(sizes), len(sizes)).to(device) < 0.7
    lists = block_map.int().argsort(descending=True), block_map.sum(-1)
    expected = reference.block_sparse_attn(q, k, v, block_map, sizes)[:1]
    _compare(block_sparse_attn(q, k, v, block_map, sizes)[:1], expected, "from a map, ")
    actual = block_sparse_attn_from_indices(q, k, v, *lists, sizes)[:1]
    _compare(actual, expected, "from lists, ")


def _check_8bit(device: torch.device, dtype: torch.dtype, volume: int) -> None:
    sizes = torch.tensor([64, 16, 64, 40, 64] * 3, device=device) * (volume // 64)
    q, k, v = torch.randn(3, 1, 1, volume * len(sizes), HEAD_DIM).to(device, dtype)
    v[:, :, 1] *= 1000  # beyond what FP8 holds beside the others
    block_map = torch.rand(1, 1, len(sizes), len(sizes)).to(device) < 0.7
    expected = reference.block_sparse_attn(q, k, v, block_map, sizes, volume)[:1]
    actual = block_sparse_attn(q, k, v, block_map, sizes, block_size=volume, precision="8bit")[:1]
    _compare(actual, expected, "in 8 bits, ", reference.EIGHT_BIT_TOLERANCE)


def _check_rotation(device: torch.device, dtype: torch.dtype) -> None:
    x, angles = torch.randn(1, 9, 3, 128).to(device, dtype), torch.randn(9, 64).to(device)
    cos, sin, a, b = angles.cos()[:, None], angles.sin()[:, None], x[..., ::2], x[..., 1::2]
    expected = torch.stack([a * cos - b * sin, b * cos + a * sin], -1).flatten(3)
    angles = angles.repeat_interleave(2, 1)
    _compare([rotate(x, angles.cos(), angles.sin(), False)], [expected], "rotated, ")


def _check_raster(device: torch.device, dtype: torch.dtype, dim: int) -> None:
    metadata = build_vsa_metadata((4, 5, 6), device=device)
    sizes = metadata["variable_block_sizes"]
    *inputs, grad_out = torch.randn(5, 1, 120, 2, dim).to(device, dtype)
    q, k, v, gate = leaves = [x.clone().requires_grad_() for x in inputs]
    out = video_sparse_attn_raster(q, k, v, metadata, len(sizes), gate)
    actual = (out, *torch.autograd.grad(out, leaves, grad_out))
    inferred = video_sparse_attn_raster(
        inputs[0], inputs[1], inputs[2], metadata, len(sizes), inputs[3]
    )

    q, k, v, gate = (tile(x.float(), metadata).transpose(1, 2) for x in leaves)
    every_block = torch.ones(len(sizes), len(sizes), dtype=torch.bool, device=device)
    out = reference.video_sparse_attn(q, k, v, sizes, sizes, every_block, gate=gate)
    out = untile(out.transpose(1, 2), metadata)
    _compare(
        actual, (out, *torch.autograd.grad(out, leaves, grad_out.float())), "in raster order, "
    )
    _compare([inferred], [out], "in raster order and without gradients, ")


def _compare(
    actual: Sequence[torch.Tensor],
    expected: Sequence[torch.Tensor],
    when: str,
    output_limit: float = reference.OUTPUT_TOLERANCE,
) -> None:
    limits = (output_limit, *[reference.GRADIENT_TOLERANCE] * 4)
    for name, got, wanted, limit in zip(_NAMES, actual, expected, limits, strict=False):
        reference.error_within(limit, got, wanted, when + name)
