"""The GPU kernels' ways of selecting and sorting, for the tests and the benchmark."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

# In the order of their bits in plan.h.
WAYS = (
    *("resident", "cluster", "streaming", "gather", "aimed"),
    *("block sort", "cluster sort", "sort in passes", "merge sort"),
    *("sieve", "short", "binned", "cluster group"),
)


def of_last_call() -> set[str]:
    """Those that this thread's last call on a GPU had in its plan."""
    bits = torch.ops.vortex_topk_compiled.ways_of_last_call()
    return {way for bit, way in enumerate(WAYS) if bits >> bit & 1}


@contextmanager
def barring(*ways: str) -> Iterator[None]:
    """This thread's calls avoid these ways wherever another can do the job."""
    torch.ops.vortex_topk_compiled.bar_ways(sum(1 << WAYS.index(way) for way in set(ways)))
    try:
        yield
    finally:
        torch.ops.vortex_topk_compiled.bar_ways(0)
