"""The measurements. Each suite yields plain records, and checks an answer before it times it."""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import torch
import vortex_topk
from common.timing import graph_microseconds, host_microseconds
from torch import Tensor

from .indexer import indexer_decoding, indexer_prefill, shared_gpu, sparse_rows
from .inputs import (
    DECODING_KS,
    DECODING_ROWS,
    DECODING_WIDTHS,
    DISTRIBUTIONS,
    DTYPES,
    HARD_DISTRIBUTIONS,
    PAGE_SIZE,
    SHAPES,
    Case,
    Shape,
    rotating_cases,
)
from .peers import Peers
from .timers import Record, require, time_call, time_rivals, time_unoverlapped
from .ways import ways


def _select_pages(case: Case) -> Tensor:
    return vortex_topk.select_pages(
        case.scores, case.pages, case.lengths, case.shape.k, out=case.out
    )


def _time_select_pages(cases: list[Case]) -> float:
    case = cases[0]
    case.out.fill_(-2)
    require(torch.equal(_select_pages(case), case.pages_in_position_order()), "select_pages", case)
    return time_call(_select_pages, cases)


def _transform(case: Case) -> Tensor:
    return vortex_topk.top_k_page_table_transform(
        case.scores, case.table, case.lengths, case.shape.k, page_size=PAGE_SIZE, out=case.out
    )


def _time_transform(cases: list[Case], per_graph: int = 40) -> float:
    case = cases[0]
    case.out.fill_(-2)
    require(torch.equal(_transform(case), case.slots_in_position_order()), "the transform", case)
    return time_call(_transform, cases, per_graph)


def _time_topk(cases: list[Case], by_score: bool, per_graph: int) -> Record:
    case, k = cases[0], cases[0].shape.k
    values, indices = vortex_topk.topk(case.scores, k, sorted=by_score)
    best = case.best if by_score else case.best.sort().values
    right = torch.equal(indices, best) and torch.equal(values, case.scores.gather(1, best))
    require(right, "topk", case)
    return {
        "shape": str(case.shape),
        "sorted": by_score,
        "ours": time_call(
            lambda c: vortex_topk.topk(c.scores, k, sorted=by_score), cases, per_graph
        ),
        "torch": time_call(lambda c: torch.topk(c.scores, k, sorted=by_score), cases, per_graph),
    }


def floors(peers: Peers) -> Iterator[Record]:
    source = torch.randn(2**27, device="cuda")
    copy = partial(torch.neg, source, out=torch.empty_like(source))
    yield {
        "launch": graph_microseconds([peers.empty_kernel]),
        "overlapped_launch": graph_microseconds([partial(peers.empty_kernel, True)]),
        "bytes_per_microsecond": 2 * source.nbytes / graph_microseconds([copy], per_graph=4),
    }


def select_pages(peers: Peers) -> Iterator[Record]:
    for (dtype, ragged), shape in product(
        (("bf16", False), ("bf16", True), ("fp32", False)), SHAPES
    ):
        cases = rotating_cases(shape, dtype, lengths=(shape.k + 1, shape.n) if ragged else None)
        rivals = peers.able_to_run(cases)
        record: Record = {"shape": str(shape), "dtype": dtype, "ragged": ragged}
        record["bytes"] = int(cases[0].lengths.sum()) * DTYPES[dtype].itemsize
        record["bytes"] += 2 * cases[0].out.nbytes
        record["peers"] = time_rivals(rivals, cases)
        record["ours"] = _time_select_pages(cases)
        if dtype == "bf16" and not ragged:
            record["peers"]["torch.topk"] = _time_topk(cases, False, 40)["torch"]
            record["after_empty_kernel"] = time_unoverlapped(peers, _select_pages, rivals, cases)
        yield record


def decoding(peers: Peers) -> Iterator[Record]:
    """Long rows through 64-token pages. Short rows come in a wide buffer, and in a narrow one."""

    def point(kind: str, dtype: str, shape: Shape, lengths: tuple[int, int] | None) -> Record:
        cases = rotating_cases(shape, dtype, lengths=lengths, paged_only=True)
        size = int(cases[0].lengths.sum()) * DTYPES[dtype].itemsize
        per_graph = 40 if size < 2**27 else 4
        rivals = peers.able_to_page(cases)
        record = {"kind": kind, "dtype": dtype, **shape._asdict(), "bytes": size}
        record["peers"] = time_rivals(rivals, cases, per_graph)
        record["ours"] = _time_transform(cases, per_graph)
        if shape.rows <= 64:
            record["after_empty_kernel"] = time_unoverlapped(peers, _transform, rivals, cases)
        return record

    for rows, k in product(DECODING_ROWS, DECODING_KS):
        for n in DECODING_WIDTHS:
            yield point("full", "fp32", Shape(rows, n, k), None)
        for n in (32768, 131072):
            yield point("ragged", "fp32", Shape(rows, n, k), (n // 2, n))
        for kind, n in (("short", 163840), ("narrow", 16000)):
            yield point(kind, "fp32", Shape(rows, n, k), (4000, 16000))
    for rows, n, k in product((128, 256, 4096), (32768, 131072), (512, 2048)):
        yield point("full", "bf16", Shape(rows, n, k), None)


def decoding_distributions(_: Peers) -> Iterator[Record]:
    for rows, n in ((1, 131072), (16, 131072), (64, 131072), (256, 32768), (256, 131072)):
        shape = Shape(rows, n, 2048)
        times = {
            name: _time_transform(rotating_cases(shape, "fp32", name, paged_only=True), 20)
            for name in HARD_DISTRIBUTIONS
        }
        yield {"shape": str(shape), "dtype": "fp32", "times": times}


def topk_output(peers: Peers) -> Iterator[Record]:
    def ours(offsets: Tensor, out_offsets: Tensor, case: Case) -> None:
        rows, n, k = case.shape
        x, pages, out = case.scores.view(-1), case.pages.view(-1), case.out.view(-1)
        vortex_topk.topk_output(x, offsets, out_offsets, pages, out, rows, k, 0, 0, n)

    for shape in SHAPES[:5]:
        cases = rotating_cases(shape)
        case, steps = cases[0], torch.arange(shape.rows + 1, dtype=torch.int32, device="cuda")
        run = partial(ours, steps * shape.n, steps * shape.k)
        run(case)
        require(torch.equal(case.out, case.pages.gather(1, case.best)), "topk_output", case)
        block_sort = time_call(peers.able_to_run(cases)["block sort"].select, cases)
        yield {"shape": str(shape), "ours": time_call(run, cases), "block sort": block_sort}


def topk(_: Peers) -> Iterator[Record]:
    for dtype, shape in product(DTYPES, SHAPES):
        cases = rotating_cases(shape, dtype)
        for by_score in (False, True):
            yield {"dtype": dtype, **_time_topk(cases, by_score, 20)}


def distributions(_: Peers) -> Iterator[Record]:
    for dtype, shape in product(("bf16", "fp32"), SHAPES):
        times = {
            name: _time_select_pages(rotating_cases(shape, dtype, name)) for name in DISTRIBUTIONS
        }
        yield {"shape": str(shape), "dtype": dtype, "times": times}


def sweep(_: Peers) -> Iterator[Record]:
    """Row lengths and then k, on both sides of every change of strategy, and whole rows."""

    def point(over: str, dtype: str, shape: Shape, by_score: bool) -> Record:
        timed = _time_topk(rotating_cases(shape, dtype), by_score, 8)
        return {"over": over, "dtype": dtype, **shape._asdict(), **timed}

    edges = (256, 1024, 4096, 8192, 16384, 24576, 32768, 262144, 524288)
    lengths = sorted([*edges, *(n + 8 for n in edges), 2**16, 2**17, 2**22])
    for dtype, rows, n in product(("bf16", "fp32"), (1, 16, 128, 1024), lengths):
        if rows * n <= 2**27:
            yield point("n", dtype, Shape(rows, n, 64), False)
            if n >= 32768:
                yield point("n, with k a sixteenth", dtype, Shape(rows, n, n // 256 * 16), False)
    edges = (320, 512, 1280, 2048, 8192, 16384, 24576, 32768, 40960)
    counts = sorted([1, 4096, *edges, *(k + 1 for k in edges)])
    for dtype, rows, n, k in product(("bf16", "fp32"), (8, 512), (16384, 131072), counts):
        if k < n:
            for by_score in (False, True):
                yield point("k", dtype, Shape(rows, n, k), by_score)
    whole_rows = ((128, 1024), (1024, 4096), (1024, 16384), (16, 131072), (1, 2**22), (1, 2**24))
    for dtype, (rows, n) in product(("bf16", "fp32"), whole_rows):
        yield point("whole rows", dtype, Shape(rows, n, n), True)


def host(_: Peers) -> Iterator[Record]:
    case = rotating_cases(SHAPES[0])[0]
    scores, pages, lengths, (rows, n, k) = case.scores, case.pages, case.lengths, case.shape
    steps = torch.arange(rows + 1, dtype=torch.int32, device="cuda")
    packed = scores.view(-1), steps * n, steps * k, pages.view(-1), case.out.view(-1)
    long = scores.new_empty(rows, 131072).normal_()
    calls: dict[str, Callable[[], object]] = {
        "torch.topk": lambda: torch.topk(scores, k),
        "topk": lambda: vortex_topk.topk(scores, k),
        "torch.topk, unsorted": lambda: torch.topk(scores, k, sorted=False),
        "topk, unsorted": lambda: vortex_topk.topk(scores, k, sorted=False),
        "torch.topk, long": lambda: torch.topk(long, 2048, sorted=False),
        "topk, long": lambda: vortex_topk.topk(long, 2048, sorted=False),
        "select_pages": lambda: vortex_topk.select_pages(scores, pages, lengths, k),
        "topk_output": lambda: vortex_topk.topk_output(*packed, rows, k, 0, 0, n),
    }
    # A host's speed drifts, so the calls take many short turns.
    rounds = [
        {name: host_microseconds(call, 50, 1) for name, call in calls.items()} for _ in range(121)
    ]
    yield {name: median(each[name] for each in rounds) for name in calls}


def memory(_: Peers) -> Iterator[Record]:
    long_rows = [Shape(rows, 600000, k) for rows in (1, 16, 64) for k in (64, 2048, 8000, 65536)]
    for shape in (*SHAPES, Shape(8, 16384, 16384), *long_rows):
        scores = torch.randn(shape.rows, shape.n, device="cuda").bfloat16()
        torch.cuda.reset_peak_memory_stats()
        result = vortex_topk.topk(scores, shape.k)
        extra = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
        del result
        yield {"shape": str(shape), "n": shape.n, "share_of_input": extra / scores.nbytes}


def cpu(_: Peers | None) -> Iterator[Record]:
    generator = torch.Generator().manual_seed(0)
    for dtype, (rows, n, k) in product(DTYPES, SHAPES):
        shape = Shape(min(rows, 2**22 // n), n, k)
        scores = torch.randn(shape.rows, n, generator=generator).to(DTYPES[dtype])
        ours, theirs = partial(vortex_topk.topk, scores, k), partial(torch.topk, scores, k)
        if not torch.equal(ours()[0], theirs()[0]):
            raise AssertionError(f"topk is wrong on the CPU for {dtype} at {shape}")
        yield {
            "shape": str(shape),
            "dtype": dtype,
            "threads": torch.get_num_threads(),
            "ours": host_microseconds(ours, 1, 5),
            "torch": host_microseconds(theirs, 1, 5),
        }


SUITES: tuple[Callable[[Peers], Iterator[Record]], ...] = (
    *(floors, select_pages, decoding, decoding_distributions, topk_output, topk),
    *(indexer_decoding, indexer_prefill, sparse_rows, shared_gpu),
    *(distributions, sweep, ways, host, memory, cpu),
)


def measure_all(cache: Path) -> Record:
    if not torch.cuda.is_available():
        sys.exit("The benchmark needs a GPU and a CUDA build of PyTorch.")
    peers = Peers(cache)
    machine = {
        "gpu": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "toolkit": vortex_topk.build_info()["toolkit"],
        "backend": vortex_topk.backend("cuda"),
    }
    results: Record = {"machine": machine}
    for suite in SUITES:
        start = time.monotonic()
        results[suite.__name__] = list(suite(peers))
        torch.cuda.empty_cache()
        print(f"{suite.__name__}: {time.monotonic() - start:.1f} s", file=sys.stderr)
    return results
