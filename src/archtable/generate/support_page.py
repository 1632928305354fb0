"""The support page: which build each driver gets, and what each GPU gets from each build."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..description import compiles_at_run_time
from ..embedded.core.builds import Build
from ..embedded.core.versions import Capability, Release, Version
from ..embedded.graph import Graph
from ..embedded.project import Project
from ..embedded.recipe import Recipe
from ..embedded.table.model import Feature, Package, Table
from ..hardware.drivers import lowest_driver

_DRIVERS = """\
# GPU support

## Which build you get

conda takes the newest toolkit that your driver allows. A package that is built against one PyTorch
follows that PyTorch's toolkit.
"""
_GPUS = """\
## What each GPU runs

With the lowest Linux driver that it needs for that. This follows from the images in each build,
and does not mean that the kernels have been run on that GPU.

- **tuned**: machine code, from kernels tuned on that GPU.
- **portable**: machine code, from kernels that were not tuned on it.
- **PTX**: the driver compiles the portable kernels at first use.
- **PyTorch fallback**: no kernel fits. Results stay right, with one warning.

A product that came later than the rest of its generation may need a later driver still.
[The last table](#gpus-by-compute-capability) has every product.
"""
_NO_IMAGES = "It compiles its kernels at run time. Its own manual says for which GPUs.\n"
_NAMES = "## GPUs by compute capability\n"
_NAMES_IN_A_ROW = 5

_Needed = list[tuple[Recipe, Build | None]]


def support_page(project: Project) -> str:
    table, graph = project.table, Graph(project)
    lines = [_DRIVERS, *markdown_table(list(_driver_rows(table))), *_assembler(table), _GPUS]
    sections = defaultdict(list)
    for recipe in project.recipes:
        sections["\n".join(_section(graph, recipe))].append(recipe.name)
    lines += [f"### {', '.join(names)}\n\n{section}" for section, names in sections.items()]
    return "\n".join([*lines, _NAMES, *markdown_table(list(_name_rows(table)))])


def _section(graph: Graph, recipe: Recipe) -> Iterator[str]:
    if compiles_at_run_time(recipe):
        yield _NO_IMAGES
        return
    table = graph.project.table
    builds = table.builds_of(recipe.package)
    needed = {build.toolkit: _installed_with(graph, recipe, build.toolkit) for build in builds}
    rows = [["GPU", *(build.toolkit.tag for build in builds)]]
    rows += [
        [label, *(_cell(table, recipe, b, gpu, needed[b.toolkit]) for b in builds)]
        for gpu, label in _gpu_labels(table, recipe.package).items()
    ]
    yield from _particulars(table, recipe.package)
    if names := sorted({other.name for each in needed.values() for other, _ in each}):
        yield f"It needs {', '.join(names)}, and runs only where that does too.\n"
    yield from markdown_table(rows)


def _gpu_labels(table: Table, package: Package) -> dict[Capability, str]:
    """One row stands for all the GPUs that are older than any target."""
    oldest = min(target.capability for target in (*table.targets, *package.targets))
    older = [gpu for gpu in table.gpus if gpu < oldest]
    return dict.fromkeys(older[-1:], f"before {oldest}") | {
        gpu: f"{gpu}: {', '.join(names[:_NAMES_IN_A_ROW])}"
        for gpu, names in table.gpus.items()
        if gpu >= oldest
    }


def _assembler(table: Table) -> Iterator[str]:
    fault = table.assembler_fault
    uncured = [
        str(variant.toolkit)
        for variant in table.variants
        for first in [Release.first_of(variant.toolkit)]
        if any(fault.is_in(t, first) and not fault.needs_fix(t, first) for t in variant.targets)
    ]
    if uncured:
        major = fault.fixed_in.toolkit.major
        text = (
            f"NVIDIA's assembler could miscompile nested divergent branches for GPUs from "
            f"capability {fault.from_gpu} on, until release {fault.fixed_in}. Every CUDA {major} "
            f"build has the fix. There is none for CUDA {' and '.join(uncured)}, so on those GPUs "
            f"prefer a driver for CUDA {major}."
        )
        yield textwrap.fill(text, 100) + "\n"


def _particulars(table: Table, package: Package) -> Iterator[str]:
    own = table.narrowed_to(package)
    lists = {"Python": package.pythons, "PyTorch": package.pytorches, "": package.platforms}
    named = [f"{what} {', '.join(map(str, each))}".strip() for what, each in lists.items() if each]
    if named:
        yield f"Built for {'; '.join(named)}.\n"
    if package.support_note:
        yield (
            textwrap.fill(package.support_note, 100, break_on_hyphens=False, break_long_words=False)
            + "\n"
        )
    if package.is_upstream:
        yield "It has no fallback. Where no image fits, its GPU calls fail.\n"
    if package.files:
        yield "A GPU marked **part** gets no code from the files whose needs it lacks:\n"
        yield from (f"- `{r.pattern}` needs {_in_words(r.needs)}" for r in package.files)
        yield ""
    if own.built != table.built or package.pytorches:
        yield from markdown_table(list(_driver_rows(own, needs_driver=bool(package.pytorches))))


def _in_words(needs: Sequence[Feature]) -> str:
    return ", and ".join(
        f"{need} or later" if need.first else str(need).replace("/", " or ") for need in needs
    )


def _name_rows(table: Table) -> Iterator[list[str]]:
    yield ["capability", "drivers that know it", "products"]
    for gpu, names in table.gpus.items():
        if span := table.drivers.get(gpu):
            drivers = f"R{span.first} " + (f"to R{span.last}" if span.last else "and later")
        else:
            drivers = "the board's own" if gpu in table.rules.jetson else ""
        yield [str(gpu), drivers, ", ".join(names)]


def _driver_rows(table: Table, *, needs_driver: bool = False) -> Iterator[list[str]]:
    variants = table.variants
    yield ["the driver's CUDA, in `nvidia-smi`", "driver release", "build"]
    yield [f"below {variants[0].driver_floor}", "", "refused, in a message that names `__cuda`"]
    for variant, later in zip(variants, [*variants[1:], None], strict=True):
        floor = variant.driver_floor
        span = f"{floor}, up to but not {later.driver_floor}" if later else f"{floor} and later"
        yield [span, f"from {table.driver_for(floor)}", variant.toolkit.tag]
    refused = "refused, unless `CONDA_OVERRIDE_CUDA` names one"
    yield ["no driver", "", refused if needs_driver else variants[-1].toolkit.tag]


def markdown_table(rows: Sequence[Sequence[str]]) -> list[str]:
    heading, *body = rows
    return [*(f"| {' | '.join(row)} |" for row in (heading, ["---"] * len(heading), *body)), ""]


def _installed_with(graph: Graph, recipe: Recipe, toolkit: Version) -> _Needed:
    """All that a build brings along from the collection, and the build of each, if it has one."""
    toolkits, needed = {recipe.name: toolkit}, {}
    for each in reversed(graph.in_order([recipe])):
        for need in graph.needs(each) if each.name in toolkits else []:
            if need.is_installed_with:
                other, variant = need.recipe, graph.variant_for(need, toolkits[each.name])
                needed[other.name] = other, variant.build_of(other.package) if variant else None
                toolkits |= {other.name: variant.toolkit} if variant else {}
    return list(needed.values())


def _cell(table: Table, recipe: Recipe, build: Build, gpu: Capability, needed: _Needed) -> str:
    runs = [_runs(table, build, gpu)]
    for other, its_build in needed:
        runs.append(_runs(table, its_build, gpu) if its_build else None)
        if not runs[-1] and not (its_build and other.has_fallback):
            return f"cannot run, for want of {other.name}" if runs[0] else "cannot run"
    if not runs[0]:
        return "PyTorch fallback" if recipe.has_fallback else "cannot run"
    is_whole = all(
        table.rules.judge(rule.select(build.images), gpu, build.toolkit, None)
        for rule in recipe.package.files
    )
    part = "" if is_whole else "**part**, "
    return f"{part}{runs[0][0]}, {table.driver_for(max(each[1] for each in runs if each))}"


def _runs(table: Table, build: Build, gpu: Capability) -> tuple[str, Version] | None:
    """How, and from which driver's CUDA on."""
    group, verdict = build.best_group(table.rules, gpu, None)
    if group is None:
        return None
    if verdict.runs == "ptx":
        return "PTX", lowest_driver(table, gpu, build.toolkit)
    kind = "tuned" if gpu in group.tuned_for else "portable"
    return kind, lowest_driver(table, gpu, Version(build.toolkit.major, 0))
