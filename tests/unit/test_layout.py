"""The rules in docs/architecture.md."""

import ast
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOL = ROOT / "src/archtable"
ORDER = ["version", "core", "sources", "files", "table", "recipe", "project", "kernel"]
ORDER += ["generate", "upstream", "inspect", "channel", "build", "cli", "__main__", "__init__"]


@pytest.mark.parametrize("part", ORDER)
def test_imports_run_one_way(part):
    for path in [*TOOL.glob(f"{part}.py"), *TOOL.glob(f"{part}/**/*.py")]:
        depth = len(path.relative_to(TOOL).parts)
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.level == depth:
                names = [node.module] if node.module else [alias.name for alias in node.names]
                assert all(
                    name.split(".")[0] in ORDER[: ORDER.index(part) + 1] for name in names
                ), path


def test_every_part_has_its_place():
    parts = {path.stem for path in TOOL.glob("*.py")} | {p.parent.name for p in TOOL.glob("*/*.py")}
    assert parts == set(ORDER)


def test_links_are_few():
    links = [
        Path(parent, name)
        for top in ("src", "kernels", "recipes", "scripts", "benchmarks", "docs")
        for parent, folders, files in os.walk(ROOT / top)
        for name in folders + files
        if Path(parent, name).is_symlink() and "kernels/common" not in parent
    ]
    assert 0 < len(links) <= 8
