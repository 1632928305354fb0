"""Makes a wheel say what it was built for: its CUDA, its PyTorch and its glibc."""

from __future__ import annotations

import platform
import re
import shutil
from collections.abc import Sequence
from importlib.metadata import Distribution
from pathlib import Path

from packaging.version import Version as Release

from ..channel.wheel_index import labelled
from ..checking.script import IN_A_WHEEL
from ..embedded.core.versions import Version
from ..embedded.recipe import Recipe
from ..embedded.sources import DIGEST_FILE
from .search_paths import libraries_in

_OLDEST_GLIBC = 17  # as 2.17, the first that every platform has a tag for


def relabel(
    tree: Path, recipe: Recipe, cuda: Version, series: str, digest: str, needed: Sequence[str]
) -> None:
    """`tree` is the unpacked wheel, and `series` PyTorch's."""
    (info,) = tree.glob("*.dist-info")
    local = f"{cuda.tag.replace('cuda', 'cu')}torch{series}"
    rebuilds = recipe.package.rebuilds.get(cuda, 0)
    version = labelled(Release(Distribution.at(info).version).public, local, rebuilds)
    for folder in (*tree.glob("*.data"), *tree.glob("*.dist-info")):
        folder.rename(tree / f"{folder.name.partition('-')[0]}-{version}{folder.suffix}")
    (info,) = tree.glob("*.dist-info")
    needs = "".join(f"\nRequires-Dist: {each}" for each in (f"torch=={series}.*", *needed))
    _replace(info / "METADATA", r"^Version: .*", f"Version: {version}{needs}", count=1)
    tag = f"manylinux_2_{_newest_glibc(tree)}_{platform.machine()}"
    _replace(info / "WHEEL", r"^(Tag: \w+-\w+)-.*", rf"\1-{tag}")
    (info / DIGEST_FILE).write_text(f"{digest}\n")
    if recipe.check_file.is_file():
        shutil.copyfile(recipe.check_file, info / IN_A_WHEEL)


def _replace(path: Path, pattern: str, new: str, count: int = 0) -> None:
    text = re.sub(pattern, new, path.read_text("utf-8"), count=count, flags=re.MULTILINE)
    path.write_text(text, "utf-8")


def _newest_glibc(tree: Path) -> int:
    names = " ".join(
        each.name for library in libraries_in(tree) for each in library.needed_versions
    )
    return max([_OLDEST_GLIBC, *map(int, re.findall(r"\bGLIBC_2\.(\d+)", names))])
