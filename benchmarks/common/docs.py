"""Puts a benchmark's tables and plots into docs/."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # only --update-docs needs matplotlib
    from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parents[2] / "docs"


def update_docs(
    sections: Mapping[str, str],
    figures: Mapping[str, "Figure"],
    folder: Path = DOCS,
    block: str = "benchmark",
) -> None:
    """Replace the marked section of each page, and save each figure. Keys are paths in docs/.

    `block` is the name in the marks, for a page that several benchmarks write to.
    """
    texts = {page: _with_section(folder / page, block, text) for page, text in sections.items()}
    for name, figure in figures.items():
        (folder / name).parent.mkdir(exist_ok=True)
        figure.savefig(folder / name, dpi=100)
    for page, text in texts.items():
        (folder / page).write_text(text, encoding="utf-8")


def _with_section(page: Path, block: str, section: str) -> str:
    begin, end = f"<!-- {block}: begin -->", f"<!-- {block}: end -->"
    before, _, rest = page.read_text(encoding="utf-8").partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise SystemExit(f"{page} has no place for the results. Add the lines {begin} and {end}.")
    return f"{before}{begin}\n{section}\n{end}{after}"
