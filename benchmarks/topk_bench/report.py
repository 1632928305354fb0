"""Turns the benchmark's JSON into Markdown tables and a plot."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any

from timing import markdown_table

Results = dict[str, Any]

_PEERS = ("SGLang, overlapped", "SGLang", "FlashInfer", "block sort", "torch.topk")
_BEGIN, _END = "<!-- benchmark: begin -->\n", "<!-- benchmark: end -->"


def markdown(results: Results) -> str:
    machine, floors = results["machine"], results["floors"][0]
    return "\n\n".join(
        [
            f"{machine['gpu']}, PyTorch {machine['torch']}, package built with CUDA "
            f"{machine['toolkit']}. An empty kernel takes {floors['launch']:.2f} µs, or "
            f"{floors['overlapped_launch']:.2f} µs overlapped, and a copy moves "
            f"{floors['bytes_per_microsecond'] / 1e6:.2f} TB/s.",
            "`select_pages` on full rows of normal bf16 scores, in µs a call:",
            _shape_table(results),
            markdown_table(["measure", "target", "measured", "met"], _targets(results)),
        ]
    )


def update_document(document: Path, results: Results) -> None:
    before, rest = document.read_text().split(_BEGIN)
    document.write_text(f"{before}{_BEGIN}{markdown(results)}\n{rest[rest.index(_END) :]}")


def _pages(results: Results, dtype: str = "bf16", ragged: bool = False) -> list[Results]:
    return [r for r in results["select_pages"] if (r["dtype"], r["ragged"]) == (dtype, ragged)]


def _speedup(record: Results) -> float:
    return float(min(record["peers"].values()) / record["ours"])


def _floor(results: Results, record: Results) -> float:
    floors = results["floors"][0]
    return float(
        max(floors["overlapped_launch"], record["bytes"] / floors["bytes_per_microsecond"])
    )


def _shape_table(results: Results) -> str:
    header = ["rows x n, k", "vortex-topk", *_PEERS, "fastest peer / ours", "ours / floor"]
    rows = [
        [
            r["shape"],
            r["ours"],
            *(r["peers"].get(name) for name in _PEERS),
            f"{_speedup(r):.2f}x",
            f"{r['ours'] / _floor(results, r):.1f}x",
        ]
        for r in _pages(results)
    ]
    return markdown_table(header, rows)


def _ratios(name: str, ratios: list[float], mean: float = 0, least: float = 0) -> list[str]:
    target = [f"mean {mean}x"] * bool(mean) + [f"least {least}x"] * bool(least)
    measured = f"mean {geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x"
    met = _yes(geometric_mean(ratios) >= mean and min(ratios) >= least)
    return [name, ", ".join(target), measured, met if target else ""]


def _yes(met: bool) -> str:
    return "yes" if met else "**no**"


def _targets(results: Results) -> list[list[str]]:
    def against(suite: str, peer: str) -> list[float]:
        return [r[peer] / r["ours"] for r in results[suite]]

    def speedups(dtype: str, ragged: bool) -> list[float]:
        return [_speedup(r) for r in _pages(results, dtype, ragged)]

    launch = results["floors"][0]["launch"]
    separated = [r["after_empty_kernel"] for r in _pages(results)]
    after_empty_kernel = [
        (min(time for name, time in times.items() if name != "ours") - launch)
        / (times["ours"] - launch)
        for times in separated
    ]
    threads = results["cpu"][0]["threads"]
    whole_rows = [r["torch"] / r["ours"] for r in results["sweep"] if r["over"] == "whole rows"]
    sweep = [r["torch"] / r["ours"] for r in results["sweep"] if r["over"] != "whole rows"]
    return [
        _ratios("`select_pages` against the fastest peer", speedups("bf16", False), 1.3, 1.0),
        _ratios("the same, each call after an ordinary kernel", after_empty_kernel),
        _ratios("the same, ragged lengths", speedups("bf16", True)),
        _ratios("the same, fp32", speedups("fp32", False)),
        _ratios("`topk_output` against the block sort", against("topk_output", "block sort"), 2.5),
        _ratios("`topk` against `torch.topk`", against("topk", "torch"), 3.0, 1.0),
        _ratios("the same, over the sweep of rows, n and k", sweep, least=1.0),
        _ratios("the same, sorting whole rows", whole_rows, least=1.0),
        _ratios(f"the same, on {threads} CPU threads", against("cpu", "torch"), least=1.0),
        _largest_step(results["sweep"], "n", 8),
        _largest_step(results["sweep"], "k", 1),
        _worst_distribution(results),
        *_host_times(results["host"][0]),
        _memory(results["memory"]),
    ]


def _largest_step(sweep: list[Results], size: str, growth: int) -> list[str]:
    def problem(record: Results) -> tuple[object, ...]:
        return tuple(record[name] for name in ("dtype", "sorted", "rows", "n", "k"))

    times = {problem(r): r["ours"] for r in sweep}
    ratio, where = max(
        (times[larger] / r["ours"], f"{r['dtype']}, {r['shape']}")
        for r in sweep
        if (larger := problem({**r, size: r[size] + growth})) in times
    )
    return [
        f"largest step in time when {size} grows by {growth}",
        "",
        f"{ratio:.2f}x ({where})",
        "",
    ]


def _worst_distribution(results: Results) -> list[str]:
    ratio, where = max(
        (time / r["times"]["normal"], f"{name}, {r['dtype']}, {r['shape']}")
        for r in results["distributions"]
        for name, time in r["times"].items()
    )
    return [
        "worst distribution / normal",
        "at most 2x",
        f"{ratio:.2f}x ({where})",
        _yes(ratio <= 2),
    ]


def _host_times(times: dict[str, float]) -> list[list[str]]:
    # Each function is held to the torch.topk call that gives the same kind of order.
    pairs = {"torch.topk": ("topk", "topk_output")}
    pairs["torch.topk, unsorted"] = ("topk, unsorted", "select_pages")
    return [
        [
            f"eager host time: {'; '.join(ours)}",
            f"{times[peer]:.1f} µs ({peer})",
            "; ".join(f"{times[name]:.1f} µs" for name in ours),
            _yes(all(times[name] <= times[peer] for name in ours)),
        ]
        for peer, ours in pairs.items()
    ]


def _memory(records: list[Results]) -> list[str]:
    short = max(r["share_of_input"] for r in records if r["n"] <= 16384)
    long = max(r["share_of_input"] for r in records if r["n"] > 16384)
    return [
        "extra device memory / input: rows up to 16,384; longer",
        "0; under 10%",
        f"{short:.0%}; {long:.1%}",
        _yes(short == 0 and long < 0.1),
    ]


def plot(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure  # only the report needs matplotlib

    figure = Figure(figsize=(11, 4.2), layout="constrained")
    shapes, sweep = figure.subplots(1, 2)
    records = _pages(results)
    labels = [r["shape"] for r in records]
    shapes.plot([min(r["peers"].values()) for r in records], labels, "s", label="fastest peer")
    shapes.plot([r["ours"] for r in records], labels, "o", label="vortex-topk")
    shapes.plot([_floor(results, r) for r in records], labels, "k|", label="floor")
    shapes.set(xscale="log", xlabel="µs a call", title="select_pages, bf16 (rows x n, k)")
    shapes.invert_yaxis()

    points = [r for r in results["sweep"] if (r["over"], r["dtype"]) == ("n", "bf16")]
    for index, rows in enumerate(sorted({r["rows"] for r in points})):
        line = [r for r in points if r["rows"] == rows]
        lengths, colour = [r["n"] for r in line], f"C{index}"
        sweep.loglog(lengths, [r["ours"] for r in line], ".-", color=colour, label=f"rows = {rows}")
        sweep.loglog(lengths, [r["torch"] for r in line], ":", color=colour)
    sweep.set(xlabel="n", ylabel="µs a call", title="topk, bf16, k=64 (dotted: torch.topk)")
    for axes in (shapes, sweep):
        axes.grid(alpha=0.3)
        axes.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
