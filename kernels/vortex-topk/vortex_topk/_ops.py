"""Routes each call to the compiled op or to the PyTorch implementation."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import _checks, _torch_backend
from ._dispatch import DISPATCH

_COMPILED = torch.library.Library("vortex_topk_compiled", "FRAGMENT")
_OPAQUE = torch.library.Library("vortex_topk", "DEF")


class Operation:
    """`run` picks a backend. `opaque` is `run` as one op, since Dynamo cannot trace the choice."""

    def __init__(
        self,
        name: str,
        signature: str,
        check: Callable[..., None],
        in_torch: Callable[..., Any],
        empty_result: Callable[..., Any],
    ) -> None:
        def fake(*arguments: Any) -> Any:
            check(*arguments)
            return empty_result(*arguments)

        self._check = check
        self._in_torch = in_torch
        _OPAQUE.define(name + signature)
        _OPAQUE.impl(name, self.run, "CompositeExplicitAutograd")
        for library in (_COMPILED, _OPAQUE):
            # No result has a gradient of its own: topk gathers its values again when one is wanted.
            library.impl(name, torch.library.fallthrough_kernel, "Autograd")
            library.impl(name, fake, "Meta")
        self._compiled = getattr(torch.ops.vortex_topk_compiled, name).default
        self.opaque: Callable[..., Any] = getattr(torch.ops.vortex_topk, name).default

    def run(self, *arguments: Any) -> Any:
        scores = arguments[0]
        if not isinstance(scores, Tensor) or DISPATCH.backend(scores.device) == "torch":
            self._check(*arguments)
            return self._in_torch(*arguments)
        try:
            return self._compiled(*arguments)
        except RuntimeError as error:
            refusal = error
        # The compiled op has the same rules, so a good call never pays for checks in Python.
        self._check(*arguments)
        raise refusal


def _empty_topk(scores: Tensor, k: int, *_: Any) -> tuple[Tensor, Tensor]:
    shape = (*scores.shape[:-1], k)
    return scores.new_empty(shape), scores.new_empty(shape, dtype=torch.int64)


def _empty_pages(_: Tensor, page_table: Tensor, __: Tensor, k: int, bos: int, eos: int) -> Tensor:
    return page_table.new_empty((page_table.shape[0], bos + k + eos))


_PAGE_ARGUMENTS = (
    "Tensor scores, Tensor page_table, Tensor lengths, SymInt k, SymInt bos, SymInt eos"
)

TOPK = Operation(
    "topk",
    "(Tensor scores, SymInt k, Tensor? lengths, bool sorted) -> (Tensor, Tensor)",
    _checks.check_topk,
    _torch_backend.topk,
    _empty_topk,
)
SELECT_PAGES = Operation(
    "select_pages",
    f"({_PAGE_ARGUMENTS}) -> Tensor",
    _checks.check_select_pages,
    _torch_backend.select_pages,
    _empty_pages,
)
SELECT_PAGES_INTO = Operation(
    "select_pages_into",
    f"({_PAGE_ARGUMENTS}, Tensor(a!) out) -> ()",
    _checks.check_select_pages_into,
    _torch_backend.select_pages_into,
    lambda *_: None,
)
TOPK_OUTPUT = Operation(
    "topk_output",
    "(Tensor x, Tensor offsets, Tensor out_offsets, Tensor pages, Tensor(a!) out, "
    "SymInt rows, SymInt? k, SymInt bos, SymInt eos, SymInt hint) -> ()",
    _checks.check_topk_output,
    _torch_backend.topk_output,
    lambda *_: None,
)
