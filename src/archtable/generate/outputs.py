"""The files that follow from the table, and which of them are stale."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

from ..embedded.graph import Graph
from ..embedded.project import TOOL_NAME, Project
from ..embedded.recipe import CONFIG_FILE
from ..embedded.sources import refuse_flattened_link
from ..version import VERSION
from . import hand_written, own_keys, variants
from .changes import Change, content_of
from .embedded_copy import stale_copy
from .recipes import recipe_texts
from .schemas import schema_files
from .seal import origin_of, sealed
from .shelf_page import shelf_page
from .support_page import support_page


@dataclass
class Stale:
    changes: list[Change] = field(default_factory=list)
    migrated: list[str] = field(default_factory=list)  # recipes
    foreign_page: Path | None = None  # where the support page would go


def stale_files(project: Project) -> Stale:
    stale, wanted = _of_recipes(Graph(project))
    for name, content in schema_files().items():
        if content_of(project.root / name) != content:
            stale.changes.append(Change(project.root / name, content))
    present = {*project.variants_folder.glob("cuda*.yaml")}
    present |= {*project.recipes_folder.glob(f"*/{CONFIG_FILE}")}
    present |= {project.shelf_page} if project.shelf_page.is_file() else set()
    _compare_sealed(project, _collection_files(project) | wanted, present, stale)
    return stale


def has_stale_recipes(graph: Graph) -> bool:
    """Quicker, and enough for the digests to be right."""
    stale, wanted = _of_recipes(graph)
    _compare_sealed(graph.project, wanted, set(), stale)
    return bool(stale.changes)


def _of_recipes(graph: Graph) -> tuple[Stale, dict[Path, str]]:
    project, stale, wanted = graph.project, Stale(), dict[Path, str]()
    for recipe in project.recipes:
        refuse_flattened_link(recipe.embedded_tool)
        has_lookups = recipe.is_described
        if recipe.is_described:
            texts = recipe_texts(graph, recipe)
            wanted |= {recipe.folder / file: text for file, text in texts.items()}
        else:
            own = hand_written.kept_current(project, recipe)
            has_lookups = own.has_lookups
            stale.changes += own.changes
            stale.migrated += [recipe.name] * own.is_migrated
        write_config = variants.lookup_config if has_lookups else variants.zipped_config
        wanted[recipe.folder / CONFIG_FILE] = write_config(project, recipe)
        if recipe.embedded_tool.is_dir() and not recipe.embedded_tool.is_symlink():
            stale.changes += stale_copy(recipe.embedded_tool)
    return stale, wanted


def _compare_sealed(
    project: Project, wanted: dict[Path, str], present: set[Path], stale: Stale
) -> None:
    for path in sorted(present | set(wanted)):
        name, old = path.relative_to(project.root), content_of(path)
        new = sealed(name, wanted[path]) if path in wanted else None
        if old == new:
            continue
        origin = origin_of(name, old) if old is not None else "sealed"
        if old and new and path.name == CONFIG_FILE and origin != "sealed":
            rest, own = own_keys.split_off(old, new)
            if rest == new:
                continue
            origin, new = origin_of(name, rest), new + own
        if path == project.support_page and origin == "foreign":
            stale.foreign_page = path
        elif new is not None:
            stale.changes.append(Change.of(path, new, keep_old=origin in ("edited", "foreign")))
        elif origin == "sealed":
            stale.changes.append(Change(path, None))
        elif origin == "unsealed" and re.fullmatch(rf"cuda\d+\.yaml|{CONFIG_FILE}", path.name):
            stale.changes.append(Change.of(path, None, keep_old=True))


def _collection_files(project: Project) -> dict[Path, str]:
    files = {
        project.variant_file(variant.toolkit): variants.variant_file(project, variant)
        for variant in project.table.variants
    }
    if project.tool_source:
        keys = {f"{TOOL_NAME}_version": VERSION, "source_digest": "unknown"}
        files[project.tool_recipe / CONFIG_FILE] = variants.keys_file(keys)
    if page := shelf_page(Graph(project)):
        files[project.shelf_page] = page
    files[project.support_page] = support_page(project)
    return files
