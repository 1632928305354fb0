"""What `python -m vsa_kernel --bench` times: the sparse call on two video shapes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from . import _reference as reference
from ._archtable.kernel.bench import Call, Case
from ._archtable.kernel.selfcheck import WrongResult
from ._attention import block_sparse_attn_from_indices
from ._tiling import build_vsa_metadata

_HEADS, _DIM = 12, 128
_SHAPES = {"Wan 1.3B 480p": ((21, 30, 52), 125), "no padding, short lists": ((20, 32, 52), 52)}
_SAMPLED_TOKENS = 768


class Sample:
    """The fp32 reference for some query blocks of the last head.

    It zeroes that head's `grad_out` elsewhere, so that they determine grad_k and grad_v too.
    """

    def __init__(
        self, qkv: Sequence[Tensor], grad_out: Tensor, indices: Tensor, sizes: Tensor
    ) -> None:
        q, k, v = (x[:, -1:] for x in qkv)
        count, volume, device = len(sizes), k.shape[2] // len(sizes), k.device
        blocks = torch.linspace(0, count - 1, min(_SAMPLED_TOKENS // volume, count)).long()
        rows = torch.arange(count * volume).view(count, volume)[blocks].flatten().to(device)
        kept = grad_out[:, -1:, rows]
        grad_out[:, -1:] = 0
        grad_out[:, -1:, rows] = kept

        block_map = torch.zeros(len(q), 1, len(blocks), count, dtype=torch.bool, device=device)
        block_map.scatter_(-1, indices[:, -1:, blocks].long(), True)
        q, k, v = leaves = [x.float().requires_grad_() for x in (q[:, :, rows], k, v)]
        out, _ = reference.block_sparse_attn(q, k, v, block_map, sizes, volume)
        with torch.autograd.set_multithreading_enabled(False):  # or cuBLAS warns of a new thread
            grad_q, grad_k, grad_v = torch.autograd.grad(out, leaves, kept.float())
        keys = reference.valid_tokens(sizes, volume)  # some peers leave junk in the padding
        self._expected = {
            "out": (rows, out.detach()),
            "grad_q": (rows, grad_q),
            "grad_k": (keys, grad_k[:, :, keys]),
            "grad_v": (keys, grad_v[:, :, keys]),
        }

    def check(
        self, results: Sequence[Tensor], output_limit: float = reference.OUTPUT_TOLERANCE
    ) -> dict[str, float]:
        """The relative errors of the output, and of the gradients if they follow it."""
        errors = {}
        for (name, (at, expected)), actual in zip(self._expected.items(), results, strict=False):
            errors[name] = error = reference.relative_error(actual[:, -1:, at], expected)
            limit = output_limit if name == "out" else reference.GRADIENT_TOLERANCE
            if error >= limit:
                raise WrongResult(f"{name} has a relative error of {error:.3g}, above {limit}")
        return errors


def cases(device: torch.device) -> Iterator[Case]:
    has_bf16 = device.type != "cuda" or torch.cuda.get_device_capability(device) >= (8, 0)
    for name, (grid, topk) in _SHAPES.items():
        yield from _passes(name, grid, topk, device, torch.bfloat16 if has_bf16 else torch.float16)


def _passes(
    name: str, grid: Sequence[int], topk: int, device: torch.device, dtype: torch.dtype
) -> Iterator[Case]:
    torch.manual_seed(0)
    sizes = build_vsa_metadata(grid, device=device)["variable_block_sizes"]
    *qkv, grad_out = torch.randn(4, 1, _HEADS, 64 * len(sizes), _DIM, dtype=dtype, device=device)
    scores = torch.rand(1, _HEADS, len(sizes), len(sizes), device=device)
    indices = scores.topk(topk).indices.sort().values.int()
    lists = indices, torch.full_like(indices[..., 0], topk), sizes
    sample = Sample(qkv, grad_out, indices, sizes)
    valid = reference.valid_tokens(sizes, 64)
    *dense_qkv, dense_grad_out = (x[:, :, valid] for x in (*qkv, grad_out))

    def ours(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return block_sparse_attn_from_indices(q, k, v, *lists)[0]

    def fastvideo(*tokens: Tensor) -> Tensor:
        attend = import_module("fastvideo_kernel").block_sparse_attn_from_indices
        out: Tensor = attend(*tokens, *lists)[0]
        return out

    peers = {"FastVideo": fastvideo} if find_spec("fastvideo_kernel") else {}
    for what, run in (("forward", _forward), ("forward and backward", _both_passes)):
        dense: Call = partial(run, scaled_dot_product_attention, dense_qkv, dense_grad_out)
        yield Case(
            f"{name}, {what}",
            partial(run, ours, qkv, grad_out),
            sample.check,
            {who: partial(run, peer, qkv, grad_out) for who, peer in peers.items()},
            {"PyTorch, dense": dense},
        )


def _forward(attend: Callable[..., Tensor], qkv: Sequence[Tensor], _: Tensor) -> list[Tensor]:
    return [attend(*qkv)]


def _both_passes(
    attend: Callable[..., Tensor], qkv: Sequence[Tensor], grad_out: Tensor
) -> list[Tensor]:
    leaves = [x.detach().requires_grad_() for x in qkv]
    out = attend(*leaves)
    return [out, *torch.autograd.grad(out, leaves, grad_out)]
