"""Takes the VSA benchmark's measurements."""

import statistics
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import BlockMask, flex_attention
from torch.nn.functional import scaled_dot_product_attention
from vsa_inputs import Inputs

Measurement = dict[str, Any]

_BUDGET_MS = 100
_BACKWARD_FLOPS = 2.5
_LARGER_THAN_L2 = 256 << 20

_flex_attention = torch.compile(flex_attention, dynamic=False)


def median_ms(call: Callable[[], object]) -> float:
    """The median of 3 to 40 calls, after one that sets their number. Each starts with a cold L2."""
    flush = torch.empty(_LARGER_THAN_L2, dtype=torch.uint8, device="cuda")

    def times(count: int) -> list[float]:
        events = [[torch.Event("cuda", enable_timing=True) for _ in range(2)] for _ in range(count)]
        for start, end in events:
            flush.zero_()
            start.record()
            call()
            end.record()
        torch.cuda.synchronize()
        return [start.elapsed_time(end) for start, end in events]

    return statistics.median(times(min(max(round(_BUDGET_MS / times(1)[0]), 3), 40)))


def sparse(module: Any, inputs: Inputs) -> Iterator[Measurement]:
    def attend(q: Tensor, k: Tensor, v: Tensor) -> Any:
        lists = inputs.indices, inputs.counts
        return module.block_sparse_attn_from_indices(q, k, v, *lists, inputs.sizes)[0]

    return _both_passes(attend, (inputs.q, inputs.k, inputs.v), inputs.forward_flops)


def whole(module: Any, inputs: Inputs) -> Iterator[Measurement]:
    shape, sizes = inputs.shape, inputs.sizes
    tensors = inputs.q, inputs.k, inputs.v, inputs.gate
    leaves = [x.detach().requires_grad_() for x in tensors]

    def layer(q: Tensor, k: Tensor, v: Tensor, gate: Tensor) -> Any:
        return module.video_sparse_attn(q, k, v, sizes, sizes, shape.topk, shape.tile, gate)

    def train() -> object:
        return torch.autograd.grad(layer(*leaves), leaves, inputs.grad_out)

    yield _measure("whole forward", lambda: layer(*tensors), inputs.forward_flops)
    yield _measure("whole training", train, (1 + _BACKWARD_FLOPS) * inputs.forward_flops)


def flex(inputs: Inputs) -> list[Measurement]:
    """Forward only, and with no mask for the padding, which would slow it."""
    indices = torch.nn.functional.pad(inputs.indices, (0, len(inputs.sizes) - inputs.shape.topk))
    mask = BlockMask.from_kv_blocks(
        torch.zeros_like(inputs.counts),
        torch.zeros_like(indices),
        inputs.counts,
        indices,
        BLOCK_SIZE=64,
        compute_q_blocks=False,
    )

    def attend() -> object:
        options: Any = {"BLOCK_M": 64, "BLOCK_N": 64, "num_warps": 4}
        return _flex_attention(inputs.q, inputs.k, inputs.v, None, mask, kernel_options=options)

    return [_measure("forward", attend, inputs.forward_flops)]


def dense(inputs: Inputs) -> Iterator[Measurement]:
    """cuDNN, on the valid tokens alone."""
    q, k, v = (x[:, :, inputs.valid] for x in (inputs.q, inputs.k, inputs.v))
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        yield from _both_passes(scaled_dot_product_attention, (q, k, v), 4 * q.numel() * q.shape[2])


def _both_passes(
    attend: Callable[..., Tensor], tensors: tuple[Tensor, ...], flops: float
) -> Iterator[Measurement]:
    yield _measure("forward", lambda: attend(*tensors), flops)
    leaves = [x.detach().requires_grad_() for x in tensors]
    out = attend(*leaves)
    grad_out = torch.randn_like(out)

    def backward() -> object:
        return torch.autograd.grad(out, leaves, grad_out, retain_graph=True)

    yield _measure("backward", backward, _BACKWARD_FLOPS * flops)


def _measure(what: str, call: Callable[[], object], flops: float) -> Measurement:
    call()  # compiles and tunes
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    milliseconds = median_ms(call)
    return {
        "pass": what,
        "ms": milliseconds,
        "tflops": flops / milliseconds / 1e9,
        "peak_mib": (torch.cuda.max_memory_allocated() - before - _LARGER_THAN_L2) / 2**20,
    }
