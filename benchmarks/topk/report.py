"""Turns the benchmark's JSON into Markdown tables and a plot."""

from typing import TYPE_CHECKING, Any

from common.docs import update_docs
from common.tables import cell, markdown_table

from . import report_indexer
from .report_indexer import ratios

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Results = dict[str, Any]

_KINDS = ("full", "ragged", "short")
_RATIOS = ["their time / ours", "mean", "least"]


def update(results: Results) -> None:
    image = "img/topk.png"
    full = f"{tables(results)}\n\n![Times for the ten shapes, and a sweep over lengths]({image})"
    sections = {
        "vortex-topk.md": summary(results),
        "vortex-topk-speed.md": full,
        "vortex-topk-internals.md": report_indexer.ways_table(results),
    }
    update_docs(sections, {image: plot(results)})


def summary(results: Results) -> str:
    table = markdown_table(_RATIOS, _headlines(results))
    return f"On an {results['machine']['gpu']}, with geometric means over the shapes:\n\n{table}"


def tables(results: Results) -> str:
    machine, floors = results["machine"], results["floors"][0]
    parts = [
        f"{machine['gpu']}, PyTorch {machine['torch']}, package built with CUDA "
        f"{machine['toolkit']}. An empty kernel takes {floors['launch']:.2f} µs, or "
        f"{floors['overlapped_launch']:.2f} µs overlapped, and a copy moves "
        f"{floors['bytes_per_microsecond'] / 1e6:.2f} TB/s. Times are in µs per call.",
        "### Further comparisons",
        markdown_table(_RATIOS, _further_ratios(results)),
        markdown_table(["measure", "result"], _other_measures(results), labels=2),
        "### `select_pages`, on full rows of normal bf16 scores",
        _shape_table(results),
        "### vLLM's decoding call, after an ordinary kernel",
        "Our time, and vLLM's over it. Rows are fp32, in a buffer 163,840 wide, and k is 2,048.",
        report_indexer.decoding_table(results),
    ]
    if fp32 := _decoding(results, "fp32"):
        parts += [
            "### `top_k_page_table_transform`, through 64-token pages",
            "Our time by the rows' length, and the fastest peer's over it. The last column's "
            "buffer is 163,840 wide.",
            _decoding_table(fp32),
            "In bf16:",
            _decoding_table(_decoding(results, "bf16")),
        ]
    return "\n\n".join(parts)


def _decoding(results: Results, dtype: str) -> list[Results]:
    """A GPU that this suite's peers do not serve has none."""
    records = results["decoding"]
    return [r for r in records if r["dtype"] == dtype and r["kind"] in _KINDS and r["peers"]]


def _shape(record: Results) -> str:
    return "{rows} x {n}, {k}".format(**record)


def _decoding_table(records: list[Results]) -> str:
    lines: dict[str, dict[str, str]] = {}
    for r in records:
        lengths = {"full": "{n}", "ragged": "{half}-{n}", "short": "4000-16000"}[r["kind"]]
        line = lines.setdefault("{rows}, {k}".format(**r), {})
        line[lengths.format(n=r["n"], half=r["n"] // 2)] = f"{cell(r['ours'])} ({_speedup(r):.2f}x)"
    columns = list(next(iter(lines.values())))
    rows = [[name, *map(line.get, columns)] for name, line in lines.items()]
    return markdown_table(["rows, k", *columns], rows)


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
    rows = [[r["shape"], f"{cell(r['ours'])} ({_speedup(r):.2f}x)"] for r in _pages(results)]
    return markdown_table(["rows x n, k", "our time, and the fastest peer's over it"], rows)


def _against(records: list[Results], peer: str) -> list[float]:
    return [r.get("peers", r)[peer] / r["ours"] for r in records]


def _headlines(results: Results) -> list[list[str]]:
    fp32, bf16 = _decoding(results, "fp32"), _decoding(results, "bf16")
    return [
        *report_indexer.headlines(results),
        *ratios(
            "`top_k_page_table_transform` in fp32, against SGLang v2", _against(fp32, "SGLang v2")
        ),
        *ratios("the same, against GVR", _against([r for r in fp32 if "GVR" in r["peers"]], "GVR")),
        *ratios("the same, against the fastest peer of each shape", list(map(_speedup, fp32))),
        *ratios("the same in bf16, against DeepSelect", _against(bf16, "DeepSelect")),
        *ratios(
            "`select_pages` in bf16, against the fastest peer", list(map(_speedup, _pages(results)))
        ),
        *ratios(
            "`topk_output`, against a block sort", _against(results["topk_output"], "block sort")
        ),
        *ratios("`topk`, against `torch.topk`", _against(results["topk"], "torch")),
    ]


def _unoverlapped(results: Results, records: list[Results]) -> list[float]:
    launch = results["floors"][0]["launch"]
    return [
        (min(time for name, time in times.items() if name != "ours") - launch)
        / (times["ours"] - launch)
        for times in (r["after_empty_kernel"] for r in records if "after_empty_kernel" in r)
    ]


def _further_ratios(results: Results) -> list[list[str]]:
    threads = results["cpu"][0]["threads"]
    after_empty_kernel = _unoverlapped(results, _pages(results))
    ragged = [_speedup(r) for r in _pages(results, ragged=True)]
    # Without SGLang's fp32 kernel among the peers, this ratio would flatter.
    fp32 = [_speedup(r) for r in _pages(results, "fp32") if "SGLang v2" in r["peers"]]
    whole_rows = [r for r in results["sweep"] if r["over"] == "whole rows"]
    sweep = [r for r in results["sweep"] if r["over"] != "whole rows"]
    return [
        *report_indexer.further_ratios(results),
        *ratios(
            "the fp32 transform on up to 64 rows, unoverlapped, against the fastest peer",
            _unoverlapped(results, _decoding(results, "fp32")),
        ),
        *ratios("`select_pages` in bf16 with ragged lengths, against the fastest peer", ragged),
        *ratios("the same on full rows, after an ordinary kernel", after_empty_kernel),
        *ratios("the same on full rows in fp32", fp32),
        *ratios("`topk` over the sweep, against `torch.topk`", _against(sweep, "torch")),
        *ratios("the same, sorting whole rows", _against(whole_rows, "torch")),
        *ratios(f"the same, on {threads} CPU threads", _against(results["cpu"], "torch")),
    ]


def _other_measures(results: Results) -> list[list[str]]:
    return [
        *report_indexer.measures(results),
        *_decoding_measures(results),
        _worst_distribution("`select_pages`", results["distributions"]),
        _largest_step(results["sweep"], "n", 8),
        _largest_step(results["sweep"], "k", 1),
        *_host_times(results["host"][0]),
        _memory(results["memory"]),
    ]


def _decoding_measures(results: Results) -> list[list[str]]:
    records = results["decoding"]
    narrow = {(r["rows"], r["k"]): r["ours"] for r in records if r["kind"] == "narrow"}
    widths = [
        (r["ours"] / narrow[r["rows"], r["k"]], _shape(r)) for r in records if r["kind"] == "short"
    ]
    reads = [(r["ours"] / _floor(results, r), _shape(r)) for r in records if r["bytes"] > 500e6]
    return [
        ["inputs over 500 MB / one read of them, at worst", "{:.2f}x ({})".format(*max(reads))],
        [
            "rows of 4,000 to 16,000, wide buffer / narrow, at worst",
            "{:.2f}x ({})".format(*max(widths)),
        ],
        _worst_distribution("the transform", results["decoding_distributions"]),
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
    return [f"largest step in time when {size} grows by {growth}", f"{ratio:.2f}x ({where})"]


def _worst_distribution(function: str, records: list[Results]) -> list[str]:
    ratio, where = max(
        (time / r["times"]["normal"], f"{name}, {r['dtype']}, {r['shape']}")
        for r in records
        for name, time in r["times"].items()
    )
    return [f"worst distribution / normal scores, in {function}", f"{ratio:.2f}x ({where})"]


def _host_times(times: dict[str, float]) -> list[list[str]]:
    # Each function stands beside the torch.topk call that gives the same kind of order.
    groups = {
        "by score": ("topk", "topk_output", "torch.topk"),
        "by position": ("topk, unsorted", "select_pages", "torch.topk, unsorted"),
        "by position, on rows of 131,072": ("topk, long", "torch.topk, long"),
    }
    return [
        [
            f"eager host time, {order}",
            "; ".join(f"`{name.split(',')[0]}` {cell(times[name])}" for name in names),
        ]
        for order, names in groups.items()
    ]


def _memory(records: list[Results]) -> list[str]:
    short = max(r["share_of_input"] for r in records if r["n"] <= 16384)
    long = max(r["share_of_input"] for r in records if r["n"] > 16384)
    return [
        "extra device memory / input, at most",
        f"{short:.0%} for rows up to 16,384; {long:.1%} for longer ones",
    ]


def plot(results: Results) -> "Figure":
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
    return figure
