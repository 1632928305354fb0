"""Turns the VSA benchmark's JSON into the tables and the plot of the docs."""

import statistics
from typing import TYPE_CHECKING, Any

from common.docs import update_docs
from common.tables import cell, markdown_table

from . import report_8bit
from .names import (
    ALL_CUDNN,
    BACKEND,
    CUDNN,
    DENSE,
    FASTVIDEO,
    FLEX,
    KITTENS,
    KPAGE_REUSED,
    MMA,
    TILED,
    TRITON,
    TRITON_MMA,
    WGMMA,
)
from .rows import SELECTIONS, Line, Rows, Values, quotients, styled

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLOURS = {WGMMA: "#0b5cad", CUDNN: "#5a9e3a", KITTENS: "#c55a11", TRITON: "#f2b27f"}
SPARSE = {"forward": "sparse forward", "backward": "sparse backward"}
WHOLE = {
    "whole forward": "whole call, forward",
    "whole training": "whole call, forward and backward",
}
LAYERS = {"layer forward": "layer, forward", "layer training": "layer, forward and backward"}


def update(results: dict[str, Any]) -> None:
    image = "img/vsa-speed.png"
    full = f"{_tables_in_16_bits(results)}\n\n![TFLOP/s of the sparse passes]({image})"
    sections = {"vsa-kernel.md": summary(results), "vsa-kernel-speed.md": full}
    if precisions := report_8bit.tables(Rows(results)):  # older results have none
        sections["vsa-kernel-8bit.md"] = f"{_setting(results)}\n\n{precisions}"
    update_docs(sections, {image: plot(results)})


def summary(results: dict[str, Any]) -> str:
    rows = Rows(results)
    lines = []
    for what, label in (LAYERS | WHOLE | SPARSE).items():
        gains = styled(rows.gains(WGMMA, FASTVIDEO + ALL_CUDNN, what))
        pairs = zip(rows.of(WGMMA, what), gains, strict=True)
        lines.append((label, [gain and f"{cell(ms)} ({gain})" for ms, gain in pairs]))
    return f"{_setting(results)}\n\n{rows.table('ms (speed-up over the best peer)', lines)}"


def tables(results: dict[str, Any]) -> str:
    return f"{_tables_in_16_bits(results)}\n\n{report_8bit.tables(Rows(results))}".rstrip()


def _tables_in_16_bits(results: dict[str, Any]) -> str:
    rows = Rows(results)
    parts = [_setting(results), _verdict(rows), _ratios(rows), _spread(results), _times(rows)]
    parts += [_portable(rows), _glue(rows), _layers(rows), _reordering(rows), _memory(rows)]
    return "\n\n".join(filter(None, [*parts, _variations(rows)]))


def _setting(results: dict[str, Any]) -> str:
    peers = ", ".join(f"`{results[peer]}`" for peer in ("fastvideo", "cudnn") if peer in results)
    return (
        f"{results['gpu']}, PyTorch {results['torch']}, {peers}, and vsa_kernel "
        f"built with CUDA {results['toolkit']}."
    )


def _verdict(rows: Rows) -> str:
    lines = []
    for what, label in SPARSE.items():
        by_selection = (rows.gains(WGMMA, FASTVIDEO + ALL_CUDNN, what, kind) for kind in SELECTIONS)
        gains = [gain for values in by_selection for gain in values if gain]
        lines.append([label, *styled([min(gains), statistics.geometric_mean(gains), max(gains)])])
    title = "speed-up over the best peer, on all shapes and selections"
    return markdown_table([title, "worst", "geometric mean", "best"], lines)


def _ratios(rows: Rows) -> str:
    lines = [
        (f"{label}, {selection}, over {name}", styled(rows.gains(WGMMA, peers, what, selection)))
        for name, peers in (("cuDNN", ALL_CUDNN), ("FastVideo", FASTVIDEO))
        for what, label in (SPARSE | WHOLE).items()
        for selection in SELECTIONS
    ]
    return rows.table("speed-up of `wgmma` over each peer's best form", lines)


def _spread(results: dict[str, Any]) -> str:
    sentences = []
    for turns, is_long in (("long", True), ("short", False)):
        rows = (row for row in results["rows"] if row.get("long_turns", False) == is_long)
        if spreads := [row["spread"] for row in rows if "spread" in row]:
            sentences.append(
                f"Over the {len(spreads)} timings in {turns} turns, the spread between rounds has "
                f"a median of {statistics.median(spreads):.1%}, and nine in ten are under "
                f"{statistics.quantiles(spreads, n=10)[-1]:.1%}."
            )
    return "\n".join(sentences)


def _times(rows: Rows) -> str:
    everyone = WGMMA, *ALL_CUDNN, KPAGE_REUSED, *FASTVIDEO, FLEX, DENSE
    parts = []
    for selection in SELECTIONS:
        lines = [
            (f"{label}: {who}", rows.timings(who, what, selection))
            for what, label in (SPARSE | WHOLE).items()
            for who in everyone
        ]
        parts.append(rows.table(f"ms (spread), {selection} selection", lines))
    return "\n\n".join(parts)


def _portable(rows: Rows) -> str:
    lines: list[Line] = []
    for what, label in SPARSE.items():
        lines += [(f"{label}: {who}", rows.timings(who, what)) for who in (MMA, TRITON_MMA)]
        lines.append((f"{label}: speed-up", styled(rows.gains(MMA, [TRITON_MMA], what))))
    lines += [(f"{label}: {MMA}", rows.timings(MMA, what)) for what, label in WHOLE.items()]
    return rows.table("ms (spread) on `mma.sync` alone, random selection", lines)


def _glue(rows: Rows) -> str:
    forward, backward = rows.of(CUDNN, "forward"), rows.of(CUDNN, "backward")
    both = [a and b and a + b for a, b in zip(forward, backward, strict=True)]
    lines = []
    for (what, label), alone in zip(
        (SPARSE | WHOLE).items(), (forward, backward, forward, both), strict=True
    ):
        ours = rows.of(BACKEND, what)
        pairs = zip(ours, quotients(ours, alone), strict=True)
        lines.append((label, [ratio and f"{cell(ms)} ({ratio - 1:+.0%})" for ms, ratio in pairs]))
    return rows.table("ms under the `cudnn` backend (more than cuDNN's sparse passes alone)", lines)


def _layers(rows: Rows) -> str:
    names = {WGMMA: "`video_sparse_attn_raster`", TILED: "`tile`, the tiled call and `untile`"}
    lines = [
        (f"{label}: {names.get(who, who)}", rows.timings(who, what))
        for what, label in LAYERS.items()
        for who in (WGMMA, TILED, *FASTVIDEO)
    ]
    return rows.table("ms (spread), with tiling", lines)


def _reordering(rows: Rows) -> str:
    def rates(what: str) -> Values:
        return quotients(rows.of(TILED, what, "bytes"), rows.of(TILED, what))

    lines = []
    for what in ("tile", "untile"):
        pairs = zip(rows.of(TILED, what), quotients(rates(what), rates("copy")), strict=True)
        lines.append((f"`{what}`", [share and f"{cell(ms)} ({share:.0%})" for ms, share in pairs]))
    return rows.table("ms (share of a plain copy's bandwidth)", lines)


def _memory(rows: Rows) -> str:
    peaks = {
        "whole call: vsa_kernel": rows.of(WGMMA, "whole forward", "peak_mib"),
        "whole call: FastVideo, the smaller": rows.best(FASTVIDEO, "whole forward", "peak_mib"),
        "layer: `video_sparse_attn_raster`": rows.of(WGMMA, "layer forward", "peak_mib"),
        "layer: FastVideo, the smaller": rows.best(FASTVIDEO, "layer forward", "peak_mib"),
        "sparse backward: vsa_kernel": rows.of(WGMMA, "backward", "peak_mib"),
        "sparse backward: the `cudnn` backend": rows.of(BACKEND, "backward", "peak_mib"),
    }
    lines = [(who, styled(values, "{:.0f}")) for who, values in peaks.items()]
    return rows.table("peak extra MiB, with the results; forward unless stated", lines)


def _variations(rows: Rows) -> str:
    lines = [(label, rows.timings(WGMMA, what, "variation")) for what, label in WHOLE.items()]
    return rows.table(f"ms (spread), {rows.shapes()[0]}", lines, "variation")


def plot(results: dict[str, Any]) -> "Figure":
    from matplotlib.figure import Figure

    rows = Rows(results)
    figure = Figure(figsize=(11, 6), layout="constrained")
    for index, (what, label) in enumerate(SPARSE.items(), start=1):
        axes = figure.add_subplot(2, 1, index)
        for offset, (who, colour) in enumerate(COLOURS.items()):
            rates = {at: rate for at, rate in enumerate(rows.of(who, what, "tflops")) if rate}
            places = [at + (offset - 1.5) * 0.21 for at in rates]
            legend = who if index == 1 and rates else None
            bars = axes.bar(places, list(rates.values()), 0.2, color=colour, label=legend)
            axes.bar_label(bars, fmt="%.0f", fontsize=8)
        axes.set_xticks(range(len(rows.shapes())), rows.shapes(), fontsize=9)
        axes.set(title=f"{label}, {results['gpu']}", ylabel="TFLOP/s, counting padding")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(COLOURS), frameon=False)
    return figure
