"""The tables about vLLM's indexer calls, a shared GPU, and what each way earns."""

from statistics import geometric_mean
from typing import Any

from common.tables import cell, markdown_table

Results = dict[str, Any]

_SAMPLED = "FlashInfer, sampled"
_WAYS = (
    *("resident", "cluster", "aimed", "binned", "short", "gather", "sieve"),
    *("merge sort", "block sort", "cluster sort", "cluster group"),
)


def ratios(name: str, values: list[float]) -> list[list[str]]:
    return [[name, f"{geometric_mean(values):.2f}x", f"{min(values):.2f}x"]] if values else []


def _after(results: Results, record: Results, name: str) -> float:
    """A call's time after an ordinary kernel, less that kernel's."""
    return float(record["after_empty_kernel"][name] - results["floors"][0]["launch"])


def _leads(results: Results, records: list[Results], peer: str) -> list[float]:
    records = [r for r in records if peer in r["peers"]]
    return [_after(results, r, peer) / _after(results, r, "ours") for r in records]


def _back_to_back(records: list[Results], peer: str) -> list[float]:
    return [r["peers"][peer] / r["ours"] for r in records if peer in r["peers"]]


def headlines(results: Results) -> list[list[str]]:
    decoding, prefill = results["indexer_decoding"], results["indexer_prefill"]
    return [
        *ratios("decoding, against vLLM", _back_to_back(decoding, "vLLM")),
        *ratios("the same, after an ordinary kernel", _leads(results, decoding, "vLLM")),
        *ratios("prefill, against vLLM", _back_to_back(prefill, "vLLM")),
    ]


def further_ratios(results: Results) -> list[list[str]]:
    decoding, sparse = results["indexer_decoding"], results["sparse_rows"]
    short = [r for r in decoding if "narrow" in r]
    every = [*decoding, *results["indexer_prefill"]]
    lines = [
        *ratios("rows of about 4,096, against vLLM", _back_to_back(short, "vLLM")),
        *ratios("the same, after an ordinary kernel", _leads(results, short, "vLLM")),
    ]
    for name in ("block-masked", "mostly zero"):
        records = [r for r in sparse if r["distribution"] == name]
        lines += ratios(f"the same, on long {name} rows", _leads(results, records, "vLLM"))
    return lines + ratios(
        "k=512, against FlashInfer's sampled kernel", _back_to_back(every, _SAMPLED)
    )


def measures(results: Results) -> list[list[str]]:
    launch = results["floors"][0]["launch"]
    width = max(
        _after(results, r, "ours") / (r["narrow"] - launch)
        for r in results["indexer_decoding"]
        if "narrow" in r
    )
    slowed = [
        f"{max(r['beside'][blocks] / r['idle'] for r in results['shared_gpu']):.2f}x"
        for blocks in ("20", "64")
    ]
    return [
        ["rows of about 4,096, wide buffer / narrow, at worst", f"{width:.2f}x"],
        [
            "beside a kernel that holds 20 or 64 multiprocessors / idle, at worst",
            " or ".join(slowed),
        ],
    ]


def decoding_table(results: Results) -> str:
    cells: dict[int, dict[int, str]] = {}
    for r in results["indexer_decoding"]:
        if r["k"] == 2048:
            ours, theirs = (_after(results, r, name) for name in ("ours", "vLLM"))
            cells.setdefault(r["rows"], {})[r["length"]] = f"{cell(ours)} ({theirs / ours:.2f}x)"
    header = ["rows", *map(str, next(iter(cells.values())))]
    return markdown_table(header, [[rows, *line.values()] for rows, line in cells.items()])


def ways_table(results: Results) -> str:
    def best(way: str, clusters: bool) -> Results | None:
        records = (r for r in results["ways"] if (r["way"], r["clusters"]) == (way, clusters))
        return max(records, key=lambda r: r["gain"], default=None)

    rows = []
    for way in _WAYS:
        both = best(way, True), best(way, False)
        if found := both[0] or both[1]:
            rows.append([way, found["where"], *(r and f"{r['gain']:.2f}x" for r in both)])
    return markdown_table(["way", "best case", "gain", "without clusters"], rows, labels=2)
