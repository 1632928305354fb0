"""The shelf's page: what was built of each package on request, and where its check has run."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

from ..description import checked, describe
from ..embedded.core.errors import InputError
from ..embedded.core.targets import Target
from ..embedded.core.versions import Version
from ..embedded.graph import Graph
from ..embedded.project import Project
from ..embedded.recipe import Recipe
from ..embedded.table import document
from ..embedded.table.document import Node
from ..embedded.table.model import Table
from ..embedded.table.values import label, matching, optional, series, some
from ..hardware.gpu_names import parse_gpu
from .support_page import markdown_table

FORMAT, _CPU = "1", "CPU"
_HEAD = """\
# The shelf

These recipes are built only when you name them, or with `archtable build --all`. A package is on
the shelf once this version's check has passed on a GPU. The last two columns are from
`{trials}`. The GPUs follow from [its targets]({support}), and not from a run.
"""
_COLUMNS = ["package", "version", "licence", "GPUs", "compiled and audited", "check passed on"]


@dataclass(frozen=True)
class _Trial:
    version: str
    kind: str
    built: str
    checked_on: str | None


def shelf_page(graph: Graph) -> str | None:
    project, sections = graph.project, dict[bool, list[list[str]]]({True: [], False: []})
    if not (recipes := [each for each in project.recipes if each.package.on_request]):
        return None
    trials = _trials(project)
    for recipe in recipes:
        own = [e for e in trials.get(recipe.name, []) if e.version == graph.version(recipe)]
        has_met_a_gpu = any(each.checked_on not in (None, _CPU) for each in own)
        sections[has_met_a_gpu].append(_row(graph, recipe, own))
    record = os.path.relpath(project.trials_file, project.root)
    lines = [_HEAD.format(trials=record, support=project.support_page.name.replace(" ", "%20"))]
    lines.append("## Checked on a GPU\n")
    lines += markdown_table([_COLUMNS, *sections[True]]) if sections[True] else ["None yet.\n"]
    if sections[False]:
        lines += ["## Not yet run on a GPU\n", *markdown_table([_COLUMNS, *sections[False]])]
    return "\n".join(lines)


def _row(graph: Graph, recipe: Recipe, trials: Sequence[_Trial]) -> list[str]:
    licence = describe(recipe).license if recipe.is_described else None
    places = dict.fromkeys(f"{e.kind}: {e.checked_on}" for e in trials if e.checked_on)
    return [
        recipe.name,
        graph.version(recipe) or "",
        " ".join((licence or "").replace("|", " ").split()),
        _gpus(graph.project.table, recipe),
        "; ".join(each.built for each in trials) or "not yet",
        "; ".join(places) or "not run",
    ]


def _gpus(table: Table, recipe: Recipe) -> str:
    builds = table.builds_of(recipe.package)
    served = [g for g in table.gpus if any(b.best_group(table.rules, g, None)[0] for b in builds)]
    gaps = [str(g) for g in table.gpus if g not in served and served and served[0] < g < served[-1]]
    span = " to ".join(dict.fromkeys(map(str, (*served[:1], *served[-1:]))))
    return f"{span}, but not {' or '.join(gaps)}" if gaps else span


def _trials(project: Project) -> dict[str, list[_Trial]]:
    if not (path := project.trials_file).is_file():
        return {}
    root = document.parse(document.read_text(path), str(path))
    document.check_format(root, FORMAT)
    listed = root.fields(["format", "packages"])["packages"]
    return {
        name: [_trial(project.table, each) for each in node.elements()]
        for name, node in listed.entries(lambda text: project.table.package(text).name).items()
    }


def _trial(table: Table, node: Node) -> _Trial:
    fields = node.fields(["version", "as", "cuda", "targets"], ["pytorch", "checked_on"])
    cuda = fields["cuda"].value(Version.parse)
    targets = some(fields["targets"], Target.parse, "target")

    def place(text: str) -> str:
        gpu = None if text == _CPU else parse_gpu(table, label(text))
        if gpu and not table.rules.judge(targets, gpu.capability, cuda, None):
            raise InputError(f"none of its targets runs on {text}. Correct one of them.")
        return text

    kind = fields["as"].value(matching("conda|wheel", "conda or wheel"))
    pytorch = f", PyTorch {fields['pytorch'].value(series)}" if "pytorch" in fields else ""
    return _Trial(
        fields["version"].value(checked["version"]),
        kind,
        f"{kind}: {' and '.join(map(str, targets))} (CUDA {cuda}{pytorch})",
        optional(fields, "checked_on", place),
    )
