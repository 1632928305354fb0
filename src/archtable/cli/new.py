"""Add a package, its description and its row in the table; and regenerate."""

import argparse
from dataclasses import replace

from ..addresses import storable
from ..description import checked
from ..editing.edit import TableText
from ..embedded.core.errors import InputError
from ..embedded.project import Project
from ..embedded.recipe import Recipe
from ..embedded.table.model import Package
from ..embedded.table.values import package_name, series
from ..files import uninterrupted
from ..generate import scaffold
from .common import YES, note, own_table_path
from .editing import save, table_text


def configure(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument(
        "source",
        nargs="?",
        metavar="SOURCE",
        help="someone else's extension: NAME[==VERSION] on pip's index, a path, an archive's URL, "
        "or git+URL@REF; each may end in #subdirectory=PATH",
    )
    which.add_argument("--kernel", metavar="NAME", help="start a small, working kernel package")
    own = parser.add_argument_group("with a SOURCE")
    own.add_argument("--name", help="the package's, in place of the source's own")
    own.add_argument("--version", help="likewise")
    own.add_argument("--pytorch", metavar="SERIES", help="such as 2.10, whatever the source allows")
    own.add_argument(
        "--needs", metavar="FEATURES", help="of a GPU, such as clusters; comma-separated"
    )
    own.add_argument(
        "--submodules", metavar="PATHS", help="comma-separated, or none (default: all)"
    )


def run(options: argparse.Namespace) -> int:
    path = own_table_path(options)
    with table_text(options) as text:
        project = Project(path.parent, text.table())
        if not project.table_file.exists() or not project.table_file.samefile(path):
            raise InputError(f"recipes look for {project.table_file}, not {path}. Rename it.")
        add = _add_upstream if options.kernel is None else _add_kernel
        name = add(project, text, options)
    print(f"\nBuild it with: archtable build --recipe {name}")
    return YES


def _add_kernel(project: Project, text: TableText, options: argparse.Namespace) -> str:
    for option in ("name", "version", "pytorch", "needs", "submodules"):
        if getattr(options, option) is not None:
            raise InputError(f"--{option} is for someone else's package. Leave it out.")
    name = package_name(options.kernel)
    scaffold.check_new_name(project, name, with_library=True)
    text = text.with_package(name, "portable: {needs: []}")
    recipe = Recipe(Package(name), project.root)
    with uninterrupted(), scaffold.new_kernel(project, recipe) as written:
        save(options, text)
    for file in written:
        print(f"wrote {file}")
    return name


def _add_upstream(project: Project, text: TableText, options: argparse.Namespace) -> str:
    # `--kernel` needs neither the libraries of these nor the time that they take to load.
    from ..building.jobs import THIS_PLATFORM
    from ..upstream import draft, fetch, forge
    from ..upstream.description_text import description_text
    from ..upstream.request import parse_request

    request = parse_request(options.source)
    if options.submodules is not None:
        if not request.source.git:
            raise InputError("--submodules is for a source that starts with git+. Leave it out.")
        paths = [] if options.submodules == "none" else _listed(options.submodules)
        chosen = [checked["subfolder"](path.rstrip("/")) for path in paths]
        request = replace(request, source=replace(request.source, submodules=chosen))
    if options.version and request.wanted:
        raise InputError(f"an index has its own versions. Write {request.name}==VERSION instead.")
    pytorch = series(options.pytorch) if options.pytorch else None
    needs = list(map(checked["name"], _listed(options.needs or "")))
    choices = draft.Choices(options.name or request.name, options.version, pytorch, needs)

    with fetch.fetched(request) as tree:
        conda_forge = forge.Forge(project.repodata_cache, project.table.platforms)
        plan = draft.draft(tree, project.table, conda_forge, choices)
        scaffold.check_new_name(project, plan.name, with_library=False)
        recipe, about = Recipe(Package(plan.name), project.root), plan.description
        files = {recipe.description_file: description_text(recipe, about).encode()}
        files[recipe.check_file] = scaffold.check_start(recipe)
        promised = Project(project.root, text.with_upstream(plan.name, plan.row.lists).table())
        here = forge.Forge(project.repodata_cache, [THIS_PLATFORM])
        draft.leave_out_unsolvable(plan, promised, here)
        text = text.with_upstream(plan.name, plan.row.lists)
        if place := tree.source.kept_at(recipe, about.version):
            fetch.keep(tree, place)
    with uninterrupted(), scaffold.new_files(recipe, files):
        save(options, text)
    print(f"wrote {recipe.description_file}\nwrote {recipe.check_file}, for you to fill in")
    print(f"\n{plan.name} {about.version}, from {tree.source}")
    lines = [f"{key}: {', '.join(map(str, each))}" for key, each in plan.row.lists.items()]
    for line in lines + plan.remarks:
        print(f"  {line}")
    asked = request.source.url or request.source.git
    if asked and asked != storable(asked) and not tree.source.index:
        plan.doubts.append(
            "the URL's login or query is left out: to fetch elsewhere, put it in ~/.netrc, or "
            "write it back with ${VARIABLE} for the secret"
        )
    if plan.doubts:
        note("\n  ".join([f"\nCheck these in {recipe.description_file}:", *plan.doubts]))
    return plan.name


def _listed(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]
