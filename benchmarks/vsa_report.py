"""Turns the VSA benchmark's JSON into the tables and the plot of docs/vsa-kernel.md."""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"
BEGIN, END = "<!-- benchmark: begin -->", "<!-- benchmark: end -->"

WGMMA, MMA, DENSE = "vsa_kernel wgmma", "vsa_kernel mma", "dense cuDNN"
KITTENS, TRITON = "FastVideo ThunderKittens", "FastVideo Triton"
COLOURS = {WGMMA: "#0b5cad", MMA: "#7fb2e5", KITTENS: "#c55a11", TRITON: "#f2b27f"}
PASSES = {
    "forward": "sparse forward",
    "backward": "sparse backward",
    "whole forward": "whole call, forward",
    "whole training": "whole call, forward and backward",
}


class Rows:
    def __init__(self, results: dict[str, Any]) -> None:
        self._rows = {(r["who"], r["pass"], r["selection"], r["shape"]): r for r in results["rows"]}

    def shapes(self, selection: str = "random") -> list[str]:
        return list(dict.fromkeys(key[3] for key in self._rows if key[2] == selection))

    def of(self, who: str, what: str, field: str, selection: str = "random") -> list[float]:
        """One value for each shape, or none if this was not measured."""
        keys = [(who, what, selection, shape) for shape in self.shapes(selection)]
        return [self._rows[key][field] for key in keys if key in self._rows]

    def best_peer(self, what: str, field: str, selection: str = "random") -> list[float]:
        return list(
            map(min, *(self.of(peer, what, field, selection) for peer in (KITTENS, TRITON)))
        )

    def timings(self, who: str, what: str, selection: str = "random") -> list[str]:
        pairs = zip(*(self.of(who, what, f, selection) for f in ("ms", "tflops")), strict=True)
        return [f"{ms:.{2 if ms < 10 else 1}f} ({rate:.0f})" for ms, rate in pairs]


def tables(results: dict[str, Any]) -> str:
    rows = Rows(results)
    setting = (
        f"{results['gpu']}, PyTorch {results['torch']}, `{results['fastvideo']}`, and vsa_kernel "
        f"built with CUDA {results['toolkit']}."
    )
    parts = [setting, _ratios(rows), _times(rows), _memory(rows), _variations(rows)]
    return "\n\n".join(parts)


def _ratios(rows: Rows) -> str:
    lines = []
    for selection in ("random", "local"):
        for what, label in PASSES.items():
            peer, ours = (
                rows.best_peer(what, "ms", selection),
                rows.of(WGMMA, what, "ms", selection),
            )
            lines.append([f"{label}, {selection}", *_quotients(peer, ours, "{:.2f}x")])
    for what in ("forward", "backward"):
        cells = _quotients(rows.of(TRITON, what, "ms"), rows.of(MMA, what, "ms"), "{:.2f}x")
        lines.append([f"`mma` over Triton, {PASSES[what]}, random", *cells])
    return _table(["speed-up over the better FastVideo backend", *rows.shapes()], lines)


def _times(rows: Rows) -> str:
    lines = []
    for what, label in PASSES.items():
        for who in (*COLOURS, "FlexAttention"):
            if cells := rows.timings(who, what):
                lines.append([f"{label}: {who}", *cells])
        if cells := rows.timings(DENSE, what):
            lines.append([f"{what}: {DENSE}", *cells])
            rates = rows.of(WGMMA, what, "tflops"), rows.of(DENSE, what, "tflops")
            lines.append(
                [f"{what}: `wgmma`'s share of the dense rate", *_quotients(*rates, "{:.0%}")]
            )
    return _table(["ms (TFLOP/s), random selection", *rows.shapes()], lines)


def _memory(rows: Rows) -> str:
    peaks = {
        "vsa_kernel": rows.of(WGMMA, "whole forward", "peak_mib"),
        "FastVideo, the smaller": rows.best_peer("whole forward", "peak_mib"),
    }
    lines = [[who, *(f"{peak:.0f}" for peak in values)] for who, values in peaks.items()]
    return _table(["peak extra MiB of the whole forward, with its output", *rows.shapes()], lines)


def _variations(rows: Rows) -> str:
    lines = [
        [PASSES[what], *rows.timings(WGMMA, what, "variation")]
        for what in ("whole forward", "whole training")
    ]
    return _table([f"ms (TFLOP/s), {rows.shapes()[0]}", *rows.shapes("variation")], lines)


def _quotients(numerators: list[float], denominators: list[float], style: str) -> list[str]:
    return [style.format(a / b) for a, b in zip(numerators, denominators, strict=True)]


def _table(header: list[str], lines: Iterable[list[str]]) -> str:
    rule = ["---", *["--:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *lines))


def plot(results: dict[str, Any], path: Path) -> None:
    rows = Rows(results)
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    for column, what in enumerate(("forward", "backward"), start=1):
        axes = figure.add_subplot(1, 2, column)
        for offset, (who, colour) in enumerate(COLOURS.items()):
            rates = rows.of(who, what, "tflops")
            places = [index + (offset - 1.5) * 0.21 for index in range(len(rates))]
            bars = axes.bar(places, rates, 0.2, color=colour, label=who if column == 1 else None)
            axes.bar_label(bars, fmt="%.0f", fontsize=8)
        axes.set_xticks(range(len(rows.shapes())), rows.shapes())
        axes.set(title=f"{PASSES[what]}, {results['gpu']}", ylabel="TFLOP/s, counting padding")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(COLOURS), frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    results = json.loads(parser.parse_args().json.read_text())
    section = f"{tables(results)}\n\n![TFLOP/s of the sparse passes](img/vsa-speed.png)"
    page = DOCS / "vsa-kernel.md"
    before, _, rest = page.read_text().partition(BEGIN)
    page.write_text(f"{before}{BEGIN}\n{section}\n{END}{rest.partition(END)[2]}")
    plot(results, DOCS / "img" / "vsa-speed.png")


if __name__ == "__main__":
    main()
