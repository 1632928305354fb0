"""A collection of recipes: a table, and where everything lies beside it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .core.versions import Version
from .recipe import Recipe
from .table.load import FILE_NAME, load
from .table.model import Table

TOOL_NAME = "archtable"


@dataclass(frozen=True)
class Project:
    root: Path
    table: Table

    @classmethod
    def load(cls, table_file: Path) -> Project:
        return cls(table_file.parent, load(table_file))

    @classmethod
    def around(cls, folder: Path) -> Project:
        """The project of a recipe's or a kernel's folder. An sdist has its table inside."""
        own = folder / FILE_NAME
        return cls.load(own if own.is_file() else folder.parent.parent / FILE_NAME)

    @property
    def recipes(self) -> list[Recipe]:
        return [Recipe(package, self.root) for package in self.table.packages.values()]

    def recipe(self, name: str) -> Recipe:
        return Recipe(self.table.package(name), self.root)

    def recipe_of(self, output: str) -> Recipe | None:
        """None for someone else's package."""
        names = (output, output.removeprefix("lib"), output.removeprefix("py-"))
        recipes = (self.recipe(name) for name in names if name in self.table.packages)
        return next((recipe for recipe in recipes if recipe.output(output)), None)

    @property
    def table_file(self) -> Path:
        return self.root / FILE_NAME

    @property
    def recipes_folder(self) -> Path:
        return self.root / "recipes"

    @property
    def variants_folder(self) -> Path:
        return self.root / "variants"

    def variant_file(self, toolkit: Version) -> Path:
        return self.variants_folder / f"{toolkit.tag}.yaml"

    @property
    def support_page(self) -> Path:
        return self.root / self.table.support_page

    @property
    def shelf_page(self) -> Path:
        return self.support_page.with_name("shelf.md")

    @property
    def trials_file(self) -> Path:
        return self.recipes_folder / "trials.yaml"

    @property
    def workflow(self) -> Path:
        return self.root / ".github/workflows/channel.yml"

    @property
    def tools(self) -> Path:
        return self.root / ".tools"

    @property
    def repodata_cache(self) -> Path:
        return self.tools / "rattler-cache/repodata"

    @property
    def dist(self) -> Dist:
        return Dist(self.root / "dist")

    @property
    def tool_source(self) -> Path | None:
        """The tool's own source, in the one collection that holds it."""
        folder = self.root / "src" / TOOL_NAME
        return folder if (folder / "version.py").is_file() else None

    @property
    def tool_recipe(self) -> Path:
        return self.recipes_folder / TOOL_NAME


@dataclass(frozen=True)
class Dist:
    """What `build` writes."""

    root: Path

    @property
    def channel(self) -> Path:
        return self.root / "channel"

    @property
    def wheels(self) -> Path:
        return self.root / "wheels"

    @property
    def gpu_kit(self) -> Path:
        return self.root / "gpu-kit"

    @property
    def failed(self) -> Path:
        return self.root / "failed"

    def log(self, name: str) -> Path:
        return self.root / "logs" / f"{name}.log"
