"""One recipe of a collection: what it reads, and what it makes."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import sources
from .core.errors import InputError
from .core.targets import spell
from .table.model import Package, Variant, module_name

RECIPE_FILES = ("meta.yaml", "recipe.yaml")
CONFIG_FILE = "conda_build_config.yaml"

# A source, patch or script outside the recipe's folder.
_OUTSIDE_PATH = re.compile(r"""path: *["']?([^"'#\n,}]*[^"'#\s,}])|(\.\./[^"'#\s,}\]]+)""")


@dataclass(frozen=True)
class Output:
    name: str
    is_noarch: bool  # or else it is built for each platform, and holds the GPU code


@dataclass(frozen=True)
class Recipe:
    package: Package
    root: Path  # of the collection

    @property
    def name(self) -> str:
        return self.package.name

    @property
    def module(self) -> str:
        return module_name(self.name)

    @property
    def folder(self) -> Path:
        return self.root / "recipes" / self.name

    @property
    def kernel_folder(self) -> Path:
        return self.root / "kernels" / self.name

    @property
    def embedded_tool(self) -> Path:
        return self.kernel_folder / self.module / sources.EMBEDDED

    @property
    def outputs(self) -> tuple[Output, ...]:
        """The one that users ask for comes first."""
        if self.package.is_upstream:
            return (Output(self.name, is_noarch=False),)
        return Output(self.name, is_noarch=True), Output(f"lib{self.name}", is_noarch=False)

    def output(self, name: str) -> Output | None:
        return next((output for output in self.outputs if output.name == name), None)

    @property
    def has_manifest(self) -> bool:
        """A manifest records kernel groups."""
        return bool(self.package.groups)

    @property
    def has_fallback(self) -> bool:
        """The dispatcher that reads the manifest also falls back to PyTorch code."""
        return self.has_manifest

    @property
    def version(self) -> str | None:
        """None for an upstream package, and for a table without the package's sources."""
        settings = self.kernel_folder / "pyproject.toml"
        return stated_version(settings) if self.has_manifest and settings.is_file() else None

    @property
    def text(self) -> str:
        """Of the recipe in both formats, unrendered."""
        paths = (self.folder / name for name in RECIPE_FILES)
        return "\n".join(path.read_text("utf-8", "replace") for path in paths if path.is_file())

    def sources(self) -> dict[str, Path]:
        """Every file that a build reads, by its path in the collection."""
        files = (
            place / path if place.is_dir() else place
            for place in (self.folder, self.kernel_folder, *self._named_paths())
            if place.exists()
            for path in self._files_in(place)
        )
        return {os.path.relpath(path, self.root): path for path in files}

    def digest(self, variant: Variant) -> str:
        """Of all that decides a build's contents."""
        facts = [f"{variant.toolkit} {variant.driver_floor} {variant.gcc} {variant.glibc}"]
        facts += [
            f"{g.name} {spell(g.images)} {g.tuned_for} {g.adds_to} {self.package.flags(g.name)}"
            for g in variant.build_of(self.package).groups
        ]
        # Tables count through those facts alone, so that a bump changes no other variant.
        files = {
            name: path
            for name, path in self.sources().items()
            if path.name not in ("archs.yaml", CONFIG_FILE)
        }
        return sources.digest(facts, files)

    def _files_in(self, place: Path) -> Iterator[Path]:
        if not place.is_dir():
            yield place
        elif place.name == "archtable" and (place / "sources.py").is_file():
            yield from filter(sources.is_embedded, sources.all_files(place))
        else:
            yield from sources.source_files(place)

    def _named_paths(self) -> Iterator[Path]:
        """Without a builder to render the recipe, any Jinja but the name stands for anything."""
        text = re.sub(r"\$?\{\{ *name *\}\}", self.name, self.text)
        text = re.sub(r"\$?\{\{.*?\}\}", "*", re.sub(r"(?m)(^|\s)#.*", "", text))
        for match in _OUTSIDE_PATH.finditer(text):
            for found in glob.glob(match[1] or match[2], root_dir=self.folder):
                yield Path(os.path.normpath(self.folder / found))


def stated_version(pyproject: Path) -> str:
    # Python 3.10 has no TOML reader. The characters allowed are safe in YAML and Jinja.
    pattern = r"""(?ms)^\[project\](?:(?!^\[).)*?^\s*version\s*=\s*["']([\w.!]+)["']"""
    if not (version := re.search(pattern, pyproject.read_text("utf-8-sig", "replace"))):
        raise InputError(
            f'{pyproject} states no plain version. Write one like `version = "1.0"` in [project].'
        )
    return version[1]
