"""Whether conda-forge has all that a variant is built with, before anything promises it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..description import Description, describe, split_spec
from ..embedded.core.versions import Version
from ..embedded.project import Project
from ..embedded.recipe import Recipe
from ..embedded.table.model import Abi, Table, Variant
from .forge import Forge

_Key = tuple[Version, Abi]


def obstacle(
    old: Table | None,
    project: Project,
    recipe: Recipe,
    forge: Forge,
    about: Description | None = None,
) -> str | None:
    """Why one of the variants that `old` lacks cannot be built on the forge's one platform."""
    return next((reason for _, reason in obstacles(old, project, recipe, forge, about)), None)


def obstacles(
    old: Table | None, project: Project, recipe: Recipe, forge: Forge, about: Description | None
) -> Iterator[tuple[Version, str]]:
    (platform,) = forge.platforms
    table = project.table.narrowed_to(recipe.package)
    if platform not in table.platforms:
        return
    had = set(_variants(old, recipe.name)) if old else set()
    wanted = [key for key in _variants(project.table, recipe.name) if key not in had]
    if wanted and not about:  # of a hand-written recipe, only what the table gives is known
        about = describe(recipe) if recipe.is_described else Description("0")
    for toolkit, abi in wanted:
        assert about
        variant = table.variant(toolkit)
        for what, specs in _environments(project, recipe, about, variant, abi, platform):
            if reason := forge.why_unsolvable(tuple(specs), toolkit):
                build = "_".join([toolkit.tag, *abi.tags])
                yield toolkit, f"the {what} environment of {build} cannot be solved:\n{reason}"
                break


def _variants(table: Table, name: str) -> list[_Key]:
    package = table.packages[name]
    return [(toolkit, abi) for toolkit in table.narrowed_to(package).built for abi in package.abis]


def _environments(
    project: Project, recipe: Recipe, about: Description, variant: Variant, abi: Abi, platform: str
) -> Iterator[tuple[str, list[str]]]:
    def from_forge(lines: Iterable[str]) -> list[str]:
        return [
            f"{name} {limits}".strip()
            for name, limits, only_on in map(split_spec, lines)
            if only_on in ("", platform) and not project.recipe_of(name)
        ]

    toolkit = variant.toolkit
    tools = [f"gxx_{platform} {variant.gcc}.*", f"sysroot_{platform} {variant.glibc}.*"]
    tools += [f"cuda-nvcc_{platform} {toolkit}.*"]
    if oldest := project.table.oldest_nvcc.get(toolkit):
        tools.append(f"cuda-nvcc-tools >={oldest}")
    yield "build", [*tools, *from_forge(about.build)]
    base = [f"python {abi.python}.*"] * bool(abi.python)
    base += [f"pytorch {abi.pytorch}.* {toolkit.tag}*"] * bool(abi.pytorch)
    base += [f"cuda-version {toolkit}.*"]
    host = [*about.host, *about.headers_only, *["cuda-cudart-static"] * recipe.has_manifest]
    yield "host", [*base, *from_forge(host)]
    if run := from_forge(about.run):
        yield "run", [*base[: None if recipe.package.is_upstream else 0], *run]
