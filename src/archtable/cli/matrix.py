"""List each recipe, toolkit and platform to build, in stages. A stage needs those before it."""

import argparse
from typing import Any

from ..building.jobs import ToolJob
from ..building.published import Published
from ..channel.stages import plan
from ..channel.status import Status
from ..channel.units import Unit
from ..embedded.core.targets import spell
from ..embedded.graph import Graph
from ..embedded.project import TOOL_NAME, Project
from .common import YES, add_json_flag, any_project, note, print_json
from .selection import add_platform_option, current_project, platforms_of
from .stores import READABLE_HELP, index_at


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--channel", help=f"list only what it lacks: {READABLE_HELP}")
    add_platform_option(parser)
    parser.add_argument("--limit", type=int, metavar="N", help="leave out what is past N rows")
    add_json_flag(parser)


def run(options: argparse.Namespace) -> int:
    is_all = options.channel is None
    project = any_project(options) if is_all else current_project(options)
    graph, platforms = Graph(project), platforms_of(project, options)
    status = None if is_all else Status(graph, index_at(options.channel, project.table))
    found = plan(graph, status, platforms, options.limit)
    for (name, platform), reason in found.left_out.items():
        note(f"{name} is left out on {platform}: {reason}.")
    rows = [_row(project, unit, stage) for unit, stage in found.stages.items()]
    rows = list({(row["recipe"], row["cuda"], row["platform"]): row for row in rows}.values())
    # The tool goes out with any other package.
    if status and not rows and not Published(status).outputs(ToolJob(project, project.dist)):
        platform = (platforms or project.table.platforms)[0]
        tool = {"recipe": TOOL_NAME, "cuda": str(project.table.built[0]), "platform": platform}
        rows = [{**tool, "images": "", "stage": 1}] * bool(project.tool_source)
    numbers = sorted({row["stage"] for row in rows})
    stages = [[row for row in rows if row["stage"] == number] for number in numbers]
    if options.json:
        print_json(include=rows, stages=stages)
        return YES
    width = max([14, *(len(row["recipe"]) for row in rows)])
    for stage in stages:
        if len(stages) > 1:
            print(f"stage {stage[0]['stage']}")
        for row in stage:
            abis = "".join(f"  {key} {row[key]}" for key in ("python", "pytorch") if key in row)
            name = row["recipe"].ljust(width)
            print(name, "{cuda:<6} {platform:<14} {images}".format(**row) + abis)
    return YES


def _row(project: Project, unit: Unit, stage: int) -> dict[str, Any]:
    package, toolkit = unit.recipe.package, unit.variant.toolkit
    abis = (("python", package.pythons), ("pytorch", package.pytorches))
    return {
        "recipe": package.name,
        "cuda": str(toolkit),
        "platform": unit.platform,
        "variant": str(project.variant_file(toolkit).relative_to(project.root)),
        "images": spell(unit.variant.build_of(package).images),
        **{key: ";".join(map(str, versions)) for key, versions in abis if versions},
        "stage": stage,
    }
