"""Turns the benchmark's JSON into Markdown tables and a plot."""

from statistics import geometric_mean
from typing import TYPE_CHECKING, Any

from common.docs import update_docs
from common.tables import cell, markdown_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Results = dict[str, Any]

_PEERS = ("SGLang, overlapped", "SGLang", "DeepSelect", "FlashInfer", "block sort", "torch.topk")
_PAGED_PEERS = ("SGLang v2", "DeepSelect", "GVR")
_LENGTHS = {"full": "full", "ragged": "half to full", "short": "4,000 to 16,000"}
_RATIOS = ["their time / ours", "mean", "least"]


def update(results: Results) -> None:
    image = "img/topk.png"
    full = f"{tables(results)}\n\n![Times for the ten shapes, and a sweep over lengths]({image})"
    sections = {"vortex-topk.md": summary(results), "vortex-topk-speed.md": full}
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
    ]
    for dtype in ("fp32", "bf16"):
        if records := _decoding(results, dtype):
            title = f"### `top_k_page_table_transform`, on {dtype} scores and 64-token pages"
            parts += [title, _decoding_table(results, records)]
    return "\n\n".join(parts)


def _decoding(results: Results, dtype: str) -> list[Results]:
    """Results from before this suite, or from a GPU that its peers do not serve, have none."""
    records = results.get("decoding", [])
    return [r for r in records if r["dtype"] == dtype and r["kind"] in _LENGTHS and r["peers"]]


def _shape(record: Results) -> str:
    return "{rows} x {n}, {k}".format(**record)


def _decoding_table(results: Results, records: list[Results]) -> str:
    peers = [name for name in _PAGED_PEERS if any(name in r["peers"] for r in records)]
    header = ["rows x n, k", "lengths", "vortex-topk", *peers, "fastest peer / ours", "floor"]
    rows = [
        [
            _shape(r),
            _LENGTHS[r["kind"]],
            r["ours"],
            *(r["peers"].get(name) for name in peers),
            f"{_speedup(r):.2f}x",
            _floor(results, r),
        ]
        for r in records
    ]
    return markdown_table(header, rows, labels=2)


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


def _ratios(name: str, ratios: list[float]) -> list[list[str]]:
    return [[name, f"{geometric_mean(ratios):.2f}x", f"{min(ratios):.2f}x"]] if ratios else []


def _against(records: list[Results], peer: str) -> list[float]:
    return [r.get("peers", r)[peer] / r["ours"] for r in records]


def _headlines(results: Results) -> list[list[str]]:
    fp32, bf16 = _decoding(results, "fp32"), _decoding(results, "bf16")
    return [
        *_ratios(
            "`top_k_page_table_transform` in fp32, against SGLang v2", _against(fp32, "SGLang v2")
        ),
        *_ratios(
            "the same, against GVR", _against([r for r in fp32 if "GVR" in r["peers"]], "GVR")
        ),
        *_ratios("the same, against the fastest peer of each shape", list(map(_speedup, fp32))),
        *_ratios("the same in bf16, against DeepSelect", _against(bf16, "DeepSelect")),
        *_ratios(
            "`select_pages` in bf16, against the fastest peer", list(map(_speedup, _pages(results)))
        ),
        *_ratios(
            "`topk_output`, against a block sort", _against(results["topk_output"], "block sort")
        ),
        *_ratios("`topk`, against `torch.topk`", _against(results["topk"], "torch")),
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
        *_ratios(
            "the fp32 transform on up to 64 rows, each call after an ordinary kernel, against the "
            "fastest peer",
            _unoverlapped(results, _decoding(results, "fp32")),
        ),
        *_ratios("`select_pages` in bf16 with ragged lengths, against the fastest peer", ragged),
        *_ratios("the same on full rows, each call after an ordinary kernel", after_empty_kernel),
        *_ratios("the same on full rows in fp32", fp32),
        *_ratios("`topk` over the sweep, against `torch.topk`", _against(sweep, "torch")),
        *_ratios("the same, sorting whole rows", _against(whole_rows, "torch")),
        *_ratios(f"the same, on {threads} CPU threads", _against(results["cpu"], "torch")),
    ]


def _other_measures(results: Results) -> list[list[str]]:
    return [
        *_decoding_measures(results),
        _worst_distribution("`select_pages`", results["distributions"]),
        _largest_step(results["sweep"], "n", 8),
        _largest_step(results["sweep"], "k", 1),
        *_host_times(results["host"][0]),
        _memory(results["memory"]),
    ]


def _decoding_measures(results: Results) -> list[list[str]]:
    if "decoding" not in results:
        return []
    records = results["decoding"]
    narrow = {(r["rows"], r["k"]): r["ours"] for r in records if r["kind"] == "narrow"}
    widths = [
        (r["ours"] / narrow[r["rows"], r["k"]], _shape(r)) for r in records if r["kind"] == "short"
    ]
    reads = [(r["ours"] / _floor(results, r), _shape(r)) for r in records if r["bytes"] > 500e6]
    return [
        ["inputs over 500 MB / one read of them, at worst", "{:.2f}x ({})".format(*max(reads))],
        [
            "short rows, wide buffer / narrow, at worst",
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
