"""The benchmark's shapes and inputs, and their right answers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor


class Shape(NamedTuple):
    rows: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.rows} x {self.n}, {self.k}"


SHAPES = (
    Shape(16, 1024, 30),
    Shape(128, 1024, 61),
    Shape(128, 2048, 61),
    Shape(128, 4096, 61),
    Shape(512, 4096, 61),
    Shape(128, 8192, 128),
    Shape(64, 16384, 512),
    Shape(7488, 624, 125),
    Shape(64, 131072, 2048),
    Shape(4096, 16384, 256),
)
DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}

# Each is made from normal scores.
DISTRIBUTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "normal": lambda x: x,
    "ascending": lambda x: x.sort().values,
    "descending": lambda x: x.sort(descending=True).values,
    "clustered": lambda x: 1 + x / 100,
    "all equal": torch.ones_like,
    "softmax": lambda x: (4 * x).softmax(-1),
}


@dataclass
class Case:
    shape: Shape
    scores: Tensor
    pages: Tensor  # distinct, so that a page names its score
    lengths: Tensor
    out: Tensor

    @cached_property
    def best(self) -> Tensor:
        """The winners' positions, best first. Every row is longer than k, and free of NaN."""
        beyond = torch.arange(self.shape.n, device=self.scores.device) >= self.lengths[:, None]
        scores = self.scores.masked_fill(beyond, -torch.inf) + 0.0
        return scores.sort(descending=True, stable=True).indices[:, : self.shape.k].clone()

    def pages_in_position_order(self) -> Tensor:
        return self.pages.gather(1, self.best.sort().values)

    def has_best_scores(self, pages: Tensor) -> bool:
        """Whether `pages` is a top k, in any order and with any choice among ties."""
        scores = self.scores.flip(1).flatten()[pages.long()].sort(descending=True).values
        return torch.equal(scores, self.scores.gather(1, self.best))


def rotating_cases(
    shape: Shape, dtype: str = "bf16", distribution: str = "normal", ragged: bool = False
) -> list[Case]:
    """Four inputs that share no tensor. Ragged lengths are uniform from k + 1 to n."""
    rows, n, k = shape
    generator = torch.Generator("cuda").manual_seed(0)
    cases = []
    for _ in range(4):
        normal = torch.randn(rows, n, device="cuda", generator=generator)
        scores = DISTRIBUTIONS[distribution](normal).to(DTYPES[dtype])
        pages = torch.arange(rows * n, dtype=torch.int32, device="cuda").view(rows, n).flip(1)
        shortest = k + 1 if ragged else n
        lengths = torch.randint(shortest, n + 1, (rows,), device="cuda", generator=generator).int()
        cases.append(Case(shape, scores, pages, lengths, pages.new_empty(rows, k)))
    return cases
