"""What each way of selecting or sorting earns: a call's time with that way barred, and without."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import torch
import vortex_topk
from torch import Tensor
from vortex_topk import _ways

from .indexer import WIDTH, positions
from .inputs import DTYPES, Case, Shape, rotating_cases
from .peers import Peers
from .timers import Record, require, time_call

_DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_GROUP = "cluster group"
_LAST_RESORTS = {"streaming", "sort in passes"}
_SELECTIONS = [
    *((rows, n, 64) for rows in (1, 128, 2048) for n in (1024, 16384)),
    *((rows, n, k) for rows in (1, 16, 256) for n in (32768, 131072) for k in (64, 2048)),
    *((1, 2**22, 64), (16, 2**20, 64), (16, 2**20, 8192)),
]
_SORTS = [(rows, 32768, k) for rows in (8, 512) for k in (64, 1024, 4096, 8192, 16384)]


def _topk(by_score: bool, case: Case) -> Tensor:
    return vortex_topk.topk(case.scores, case.shape.k, sorted=by_score)[1]


def _each_way(
    call: Callable[[Case], Tensor], cases: list[Case], wanted: Tensor
) -> Iterator[Record]:
    def run(*barred: str) -> tuple[float, set[str]]:
        with _ways.barring(*barred):
            require(torch.equal(call(cases[0]).long(), wanted), f"barring {barred}", cases[0])
            used = _ways.of_last_call()
            return time_call(call, cases, 8), used

    for base in ((), (_GROUP,)):
        time, used = run(*base)
        for way in sorted(used - _LAST_RESORTS):
            without, others = run(*base, way)
            if way not in others:
                where = f"{_DTYPE_NAMES[cases[0].scores.dtype]}, {cases[0].shape}"
                yield {"way": way, "clusters": not base, "where": where, "gain": without / time}


def ways(_: Peers) -> Iterator[Record]:
    for dtype in ("bf16", "fp32"):
        for by_score, shapes in ((False, _SELECTIONS), (True, [*_SORTS, (128, 4096, 64)])):
            for shape in map(Shape._make, shapes):
                cases = rotating_cases(shape, dtype, paged_only=True)
                best = cases[0].best if by_score else cases[0].best.sort().values
                for record in _each_way(partial(_topk, by_score), cases, best):
                    if record["way"].endswith("sort") == by_score:
                        yield record
    for rows, length in product((1, 32, 128), (4096, 65536)):
        lengths = length * 3 // 4, length
        cases = rotating_cases(Shape(rows, WIDTH, 2048), "fp32", "normal", lengths, True)
        records = _each_way(positions, cases, cases[0].best.sort().values)
        yield from (record for record in records if record["way"] in ("short", "binned"))
