"""The rules in docs/architecture.md."""

import ast
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOL = ROOT / "src/archtable"
LAYERS = {
    TOOL
    / "embedded": "launcher core sources config_keys named_sources table assembler recipe project "
    "requirements graph runtime backend __init__",
    TOOL: "version embedded files addresses description hardware editing generate audit doctor "
    "checking upstream wrap channel building installing cli __main__ __init__",
}


@pytest.mark.parametrize(
    ("top", "part"), [(top, part) for top, parts in LAYERS.items() for part in parts.split()]
)
def test_imports_run_one_way_and_never_leave_the_folder(top, part):
    order = LAYERS[top].split()
    for path in [*top.glob(f"{part}.py"), *top.glob(f"{part}/**/*.py")]:
        depth = len(path.relative_to(top).parts)
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.level >= depth:
                assert node.level == depth, path
                names = [node.module] if node.module else [alias.name for alias in node.names]
                allowed = order[: order.index(part) + 1]
                assert all(name.split(".")[0] in allowed for name in names), path


@pytest.mark.parametrize("top", LAYERS)
def test_every_part_has_its_place(top):
    parts = {path.stem for path in top.glob("*.py")} | {p.parent.name for p in top.glob("*/*.py")}
    assert parts == set(LAYERS[top].split())


def test_links_are_few_and_stay_inside():
    links = [
        Path(parent, name)
        for top in ("src", "kernels", "recipes", "scripts", "benchmarks", "docs")
        for parent, folders, files in os.walk(ROOT / top)
        for name in folders + files
        if Path(parent, name).is_symlink()
    ]
    links += [path for path in ROOT.glob("[!.]*") if path.is_symlink()]
    assert 0 < len(links) <= 8
    assert [link for link in links if not link.resolve().is_relative_to(ROOT.resolve())] == []
