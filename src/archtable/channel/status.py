"""How a channel stands against a collection's present sources. Nothing is compiled."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from ..embedded.graph import AGAINST, Graph
from ..embedded.recipe import Recipe
from .index import SOURCE_PARTS, Index
from .packages import NOARCH, PackageFile, packages_among
from .units import Unit

State = Literal["current", "missing", "stale", "rebuild", "yanked"]
_CHANGES = {
    "row": "its targets, driver floor or compilers",
    "recipe": "its recipe",
    "sources": "its sources",
    "tool": "the part of archtable that it embeds",
}


@dataclass(frozen=True)
class Standing:
    state: State
    reason: str = ""
    files: list[PackageFile] = field(default_factory=list)  # if it is current

    @property
    def can_be_built(self) -> bool:
        """And then published."""
        return self.state in ("missing", "stale")


class Status:
    def __init__(self, graph: Graph, index: Index, *, is_scratch: bool = False) -> None:
        """In a scratch channel, a build replaces one of the same name."""
        self.graph, self.index, self._is_scratch = graph, index, is_scratch
        self._files: dict[tuple[str, str], list[PackageFile]] = defaultdict(list)
        for file in sorted({*index.files, *packages_among(index.pruned)}):
            if recipe := graph.project.recipe_of(file.name):
                self._files[recipe.name, file.toolkit_tag].append(file)

    def follows(self, recipe: Recipe) -> bool:
        """A package on request is kept current from its first build on."""
        return not recipe.package.on_request or any(
            files for (name, _), files in self._files.items() if name == recipe.name
        )

    def of(self, unit: Unit) -> Standing:
        files = self._files[unit.recipe.name, unit.variant.toolkit.tag]
        version, digest = (
            self.graph.version(unit.recipe),
            self.graph.digest(unit.recipe, unit.variant),
        )
        held = [
            file
            for file in filter(unit.makes, files)
            if (file.version == version if version else self._digest_of(file) == digest)
        ]
        for file in held:
            if self.index.is_gone(file):
                return Standing("rebuild", "that build was pruned, and its name stays taken")
            recorded = self._digest_of(file)
            if recorded != digest and (recorded or self._is_scratch):
                changes = self._changes(unit, file) or "its sources, recipe or row"
                return Standing("stale" if self._is_scratch else "rebuild", f"{changes} changed")
        if not self.index.yanked.isdisjoint(held):
            return Standing("yanked", "a build of these very sources was yanked")
        if outputs := unit.output_among(held):
            is_known = all(map(self._digest_of, outputs))
            return Standing("current", "" if is_known else "it records no digest", outputs)
        return self._in_its_place(unit, files)

    def _in_its_place(self, unit: Unit, files: Iterable[PackageFile]) -> Standing:
        others = [
            file
            for file in files
            if file in self.index.records and file.subdir == unit.platform != NOARCH
            if list(file.abi_tags) == unit.abi.tags
        ]
        if not others:
            return Standing("missing")
        last = max(others, key=self.index.rank)
        if (version := self.graph.version(unit.recipe)) and version != last.version:
            return Standing("stale", f"the channel has version {last.version}")
        if changes := self._changes(unit, last):
            return Standing("stale", f"{changes} changed")
        if last.variant_build != unit.build_string:
            return Standing("stale", "the channel has another rebuild number")
        return Standing("stale", "the channel has only some of its outputs, or other sources'")

    def _digest_of(self, file: PackageFile) -> str | None:
        return None if self.index.is_gone(file) else self.index.recorded_digest(file)

    def _changes(self, unit: Unit, file: PackageFile) -> str:
        if not (old := self.index.records.get(file, {}).get(SOURCE_PARTS)):
            return ""
        new = self.graph.parts(unit.recipe, unit.variant)
        parts = sorted(part for part in {*old, *new} if old.get(part) != new.get(part))
        return " and ".join(
            _CHANGES.get(part) or f"its dependency {part.removeprefix(AGAINST)}" for part in parts
        )
