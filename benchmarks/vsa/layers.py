"""Ways to compute a whole layer. All but `whole` go from raster order to raster order."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
import vsa_kernel
from torch import Tensor

from .inputs import Inputs, Shape

Layer = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]  # of q, k, v and the gate


def whole(module: Any, inputs: Inputs) -> Layer:
    shape, sizes = inputs.shape, inputs.sizes

    def layer(q: Tensor, k: Tensor, v: Tensor, gate: Tensor) -> Tensor:
        out: Tensor = module.video_sparse_attn(q, k, v, sizes, sizes, shape.topk, shape.tile, gate)
        return out

    return layer


def raster(shape: Shape, metadata: Mapping[str, Any]) -> Layer:
    def layer(q: Tensor, k: Tensor, v: Tensor, gate: Tensor) -> Tensor:
        return vsa_kernel.video_sparse_attn_raster(q, k, v, metadata, shape.topk, gate)

    return layer


def tiled(shape: Shape, metadata: Mapping[str, Any]) -> Layer:
    sizes = metadata["variable_block_sizes"]

    def layer(*tensors: Tensor) -> Tensor:
        q, k, v, gate = (vsa_kernel.tile(x, metadata) for x in tensors)
        out = vsa_kernel.video_sparse_attn_bshd(q, k, v, sizes, sizes, shape.topk, shape.tile, gate)
        return vsa_kernel.untile(out, metadata)

    return layer


def as_fastvideo_tiles(module: Any, shape: Shape, metadata: Mapping[str, Any]) -> Layer:
    """The steps of FastVideo's attention backend, which reuses its padded buffer in inference."""
    sizes, non_pad = metadata["variable_block_sizes"], metadata["non_pad_index"]
    positions = non_pad[metadata["reverse_tile_partition_indices"]]
    size = shape.batch, len(sizes) * metadata["max_block_size"], shape.heads, shape.dim
    kept = torch.zeros(size, dtype=shape.dtype, device=sizes.device)

    def tile(x: Tensor) -> Tensor:
        padded = torch.zeros_like(kept) if x.requires_grad else kept
        padded[:, non_pad] = x[:, metadata["tile_partition_indices"]]
        return padded.transpose(1, 2).contiguous()

    def layer(*tensors: Tensor) -> Tensor:
        q, k, v, gate = map(tile, tensors)
        out: Tensor = module.video_sparse_attn(q, k, v, sizes, sizes, shape.topk, shape.tile, gate)
        return out.transpose(1, 2)[:, positions]

    return layer
