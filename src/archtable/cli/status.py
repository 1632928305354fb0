"""Say which variants a channel lacks, which are stale and why, and which need a rebuild."""

import argparse
import shlex
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..building.jobs import THIS_PLATFORM
from ..channel.index import Index
from ..channel.status import Status
from ..channel.units import units_of
from ..description import describe
from ..embedded.core.errors import InputError
from ..embedded.recipe import Recipe
from ..upstream import index, releases
from .common import NO, YES, add_json_flag, print_json
from .selection import add_platform_option, current_graph, platforms_of
from .stores import READABLE_HELP, index_at

_WORDS = {"rebuild": "needs a rebuild"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It compiles nothing, and exits 1 unless everything is current."
    parser.add_argument("--recipe", action="append", metavar="NAME", help="may be repeated")
    parser.add_argument("--channel", help=f"{READABLE_HELP} (default: what `build` has built)")
    parser.add_argument("--upstream", action="store_true", help="also ask for newer releases")
    add_platform_option(parser)
    add_json_flag(parser)


def run(options: argparse.Namespace) -> int:
    graph = current_graph(options)
    project, platforms = graph.project, platforms_of(graph.project, options)
    if options.channel is None:
        status = Status(graph, Index(project.dist.channel), is_scratch=True)
        platforms = platforms or [THIS_PLATFORM]
    else:
        status = Status(graph, index_at(options.channel, project.table))
    followed = [recipe.name for recipe in project.recipes if status.follows(recipe)]
    names = {Path(name).name for name in options.recipe or followed}
    ordered = graph.in_order(map(project.recipe, sorted(names)))
    rows = []
    for unit in units_of(graph, (each for each in ordered if each.name in names), platforms):
        standing = status.of(unit)
        obstacle = standing.can_be_built and unit.obstacle(graph)
        rows.append(
            {
                "recipe": unit.recipe.name,
                "version": graph.version(unit.recipe) or "",
                "cuda": str(unit.variant.toolkit),
                "variant": unit.label,
                "platform": unit.platform,
                "build": unit.build_string,
                "state": standing.state,
                "reason": obstacle or standing.reason,
            }
        )
    is_current = all(row["state"] == "current" for row in rows)
    asked_about = map(project.recipe, sorted(names if options.recipe else project.table.packages))
    news = _news(list(asked_about)) if options.upstream else []
    is_current &= not news
    if options.json:
        asked = {"upstream": news} if options.upstream else {}
        print_json(ok=is_current, channel=str(status.index.store), variants=rows, **asked)
    else:
        _show(rows, str(status.index.store))
        for each in news:
            said = f"{each['newer']} is out. Run: archtable update {each['recipe']}"
            print(f"{each['recipe']}: {each['error'] or said}")
    return YES if is_current else NO


def _news(recipes: list[Recipe]) -> list[dict[str, str | None]]:
    pips = index.Index()

    def ask(recipe: Recipe) -> dict[str, str | None]:
        try:
            return {"newer": releases.newer(describe(recipe), pips), "error": None}
        except InputError as error:
            return {"newer": None, "error": str(error)}

    described = [each for each in recipes if each.is_described]
    with ThreadPoolExecutor(8) as pool:
        answers = zip(described, pool.map(ask, described), strict=True)
        return [{"recipe": each.name, **said} for each, said in answers if any(said.values())]


def _show(rows: list[dict[str, str]], channel: str) -> None:
    packages: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        lines = packages[f"{row['recipe']} {row['version']}".strip()]
        if row["state"] != "current" or row["reason"]:
            why = f" ({row['reason']})" if row["reason"] else ""
            state = _WORDS.get(row["state"], row["state"])
            lines[f"{state} on {row['platform']}{why}"].append(row["variant"])
    for package, lines in packages.items():
        print(f"{package}:" if lines else f"{package}: current")
        for line, variants in lines.items():
            print(f"  {line}: {', '.join(variants)}")
    current = sum(row["state"] == "current" for row in rows)
    print(f"\n{current} of {len(rows)} variants are current in {channel}.")
    if any(row["state"] == "rebuild" for row in rows):
        print(f"Before you build, run: archtable rebuild --stale --channel {shlex.quote(channel)}")
