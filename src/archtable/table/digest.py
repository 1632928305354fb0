"""A digest of all that decides a package's contents, the same on every platform and builder."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from ..core.targets import spell
from .model import Package, Variant

DIGEST_FILE = "source-digest"  # in each package's share/<name>/

_LITTER = ("__pycache__", ".egg-info", ".so", ".manifest.json", ".pyc", ".orig", "~")
# The table, and its reader, count only through the variant: a bump must not change the others.
_NOT_SOURCE = {
    "build",
    "dist",
    "kernel_build/archs.yaml",
    "kernel_build/table",
    "kernel_build/core",
}


def source_files(project: Path) -> Iterator[Path]:
    """Relative paths, through links, in a fixed order."""
    for folder, folders, files in os.walk(project, followlinks=True):
        here = Path(folder).relative_to(project)
        folders[:] = sorted(name for name in folders if _is_source(here / name))
        yield from (here / name for name in sorted(files) if _is_source(here / name))


def _is_source(path: Path) -> bool:
    is_litter = path.name.startswith(".") or path.name.endswith(_LITTER)
    return not is_litter and path.as_posix() not in _NOT_SOURCE


def source_digest(project: Path, recipe: Path, package: Package, variant: Variant) -> str:
    build = variant.build_of(package)
    facts = [f"{variant.toolkit} {variant.driver_floor} {variant.gcc} {variant.glibc}"]
    facts += [f"{g.name} {spell(g.images)} {' '.join(map(str, g.tuned_for))}" for g in build.groups]
    files = {path.as_posix(): project / path for path in source_files(project)}
    files |= {f"recipe/{name}": recipe / name for name in ("meta.yaml", "recipe.yaml")}
    for name, path in files.items():
        if path.is_file():
            content = path.read_bytes().replace(b"\r\n", b"\n")
            facts.append(f"{name} {hashlib.sha256(content).hexdigest()}")
    return hashlib.sha256("\n".join(facts).encode()).hexdigest()
