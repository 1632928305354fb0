"""What the benchmarks of whole DeepSeek V3.2 indexer layers share, whatever the framework."""

import argparse
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import torch
from common.command import read_results, writable_file, write_results
from common.docs import update_docs
from common.tables import markdown_table
from common.timing import graph_microseconds
from torch import Tensor

HIDDEN, QUERY_RANK, HEADS, HEAD, ROTATED = 7168, 1536, 64, 128, 64
PAGE, K, LONGEST = 64, 2048, 163840
REQUESTS, LENGTHS = (1, 8, 64), (4096, 32768, 131072)
Step = Callable[[], Tensor]  # runs the layer, and returns the tokens that it chose
Record = dict[str, float]


@dataclass(frozen=True, eq=False)
class Batch:
    """One token for each request, whose context is three quarters to all of `length`."""

    requests: int
    length: int
    cache: Tensor  # a row of bytes for each page: its fp8 keys, then their fp32 scales
    table: Tensor
    lengths: Tensor
    positions: Tensor  # of the new tokens
    slots: Tensor  # of the new tokens, in the cache
    hidden: Tensor
    queries: Tensor

    def positions_of(self, slots: Tensor) -> Tensor:
        """Where these slots of the cache are, in the requests laid end to end."""
        places = self.table[:, : self.length // PAGE].flatten().argsort()
        return places[slots // PAGE] * PAGE + slots % PAGE


def random_batch(requests: int, length: int) -> Batch:
    pages = requests * length // PAGE
    keys = torch.randn(pages, PAGE * HEAD).to(torch.float8_e4m3fn).view(torch.uint8)
    scales = torch.ones(pages, PAGE, dtype=torch.float32).view(torch.uint8)
    cache = torch.cat([keys, scales], dim=1)
    table = torch.zeros(requests, LONGEST // PAGE, dtype=torch.int32)
    table[:, : length // PAGE] = torch.randperm(pages).view(requests, -1)
    lengths = torch.randint(length * 3 // 4, length + 1, (requests,), dtype=torch.int32)
    last = lengths.long() - 1
    slots = table[torch.arange(requests), last // PAGE] * PAGE + last % PAGE
    inputs = torch.randn(requests, HIDDEN), torch.randn(requests, QUERY_RANK)
    return Batch(requests, length, cache, table, lengths, last, slots, *inputs)


def random_batches() -> list[Batch]:
    return [random_batch(*size) for size in product(REQUESTS, LENGTHS)]


def randomize(*linears: torch.nn.Linear) -> None:
    for linear in linears:
        linear.weight.data.normal_(std=linear.weight.shape[1] ** -0.5)


def compare(
    steps: Mapping[Batch, Step], register: Callable[[], None], returns_slots: bool = False
) -> Iterator[Record]:
    """Times each step with the framework's top-k, and again once our plugin is registered."""

    def run(batch: Batch) -> tuple[Tensor, float]:
        chosen = steps[batch]()
        positions = batch.positions_of(chosen) if returns_slots else chosen.clone()
        return positions, graph_microseconds([steps[batch]], 20)

    # Only ours come in position order, which shows whose kernel ran.
    before = {batch: run(batch) for batch in steps}
    if all(_is_in_order(positions) for positions, _ in before.values()):
        raise AssertionError("the tokens are in order without the plugin. Is it loaded already?")
    register()
    for batch, (wanted, theirs) in before.items():
        got, ours = run(batch)
        size = f"{batch.requests} requests of {batch.length} tokens"
        if not _is_in_order(got):
            raise AssertionError(f"the plugin did not run for {size}: the layer chose {got}")
        # Only a tie for the last place may be settled otherwise.
        shared = [int(torch.isin(a, b).sum()) for a, b in zip(got, wanted, strict=True)]
        if sum(shared) < (K - 1) * batch.requests:
            raise AssertionError(f"the layer chose other tokens for {size}: {shared} of {K} agree")
        yield {"requests": batch.requests, "length": batch.length, "theirs": theirs, "ours": ours}


def _is_in_order(positions: Tensor) -> bool:
    return bool((positions.diff() > 0).all())


def table(records: list[Record]) -> str:
    cells = {(r["requests"], r["length"]): f"{r['ours']:.1f} / {r['theirs']:.1f}" for r in records}
    rows = [[requests, *(cells[requests, n] for n in LENGTHS)] for requests in REQUESTS]
    return markdown_table(["requests", *map(str, LENGTHS)], rows)


def main(description: str, framework: str, measure: Callable[[], list[Record]]) -> None:
    parser = argparse.ArgumentParser(description=description)
    modes = parser.add_mutually_exclusive_group(required=True)
    modes.add_argument("--json", type=writable_file, help="measure, and write the results here")
    modes.add_argument(
        "--update-docs", metavar="JSON", type=Path, help="only put earlier results into docs/"
    )
    options = parser.parse_args()
    if options.update_docs:
        results = read_results(options.update_docs)
        if framework not in results:
            parser.error(f"{options.update_docs} has no results for {framework}")
        section = f"{framework}, on an {results['gpu']}:\n\n{table(results[framework])}"
        update_docs({"vortex-topk-frameworks.md": section}, {}, block=f"{framework} benchmark")
        return
    records = measure()
    print(table(records))
    write_results(options.json, {"gpu": torch.cuda.get_device_name(), framework: records})
