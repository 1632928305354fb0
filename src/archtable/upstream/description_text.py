"""Writes a description out as package.yaml."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import yaml

from ..description import FORMAT, Description, Source, fits
from ..embedded.core.errors import InputError
from ..embedded.recipe import Recipe
from ..generate.scaffold import DESCRIPTION_HEADING


def description_text(recipe: Recipe, about: Description) -> str:
    def stated(*keys: str) -> dict[str, Any]:
        return {key: getattr(about, key) for key in keys if getattr(about, key)}

    assert about.source
    settings = {
        "format": int(FORMAT),
        **stated("version", "summary", "home", "license", "license_files"),
        "source": _source(recipe, about.source),
        "requirements": stated("build", "host", "headers_only", "run", "pip"),
        "build": stated("env", "options"),
        **stated("imports", "entry_points", "overrules"),
    }
    filled = {key: value for key, value in settings.items() if value}
    text = yaml.safe_dump(filled, sort_keys=False, allow_unicode=True, width=100)
    return f"{DESCRIPTION_HEADING}\n{text}"


def _source(recipe: Recipe, source: Source) -> dict[str, Any]:
    keys = {key: value for key, value in vars(source).items() if value is not None}
    return keys | ({"path": _from_recipe(recipe, Path(source.path))} if source.path else {})


def _from_recipe(recipe: Recipe, path: Path) -> str:
    if recipe.root.resolve().is_relative_to(path.resolve()):
        raise InputError(
            f"{path} holds this collection, so each build would copy the tools and itself. "
            "Keep the collection outside it, or name it as git+file://PATH."
        )
    place = os.path.relpath(path.resolve(), recipe.folder.resolve())
    if not fits("path", place):
        raise InputError(f"a recipe cannot name {path}, for its punctuation. Rename that.")
    return place
